"""What classifiers see of a cell."""
