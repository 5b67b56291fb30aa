"""Cross-validation by group, and its figures."""
