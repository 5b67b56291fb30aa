"""Where a classifier or a solver breaks."""
