"""The `qpmsim` command and the jobs behind it. Nothing is imported here, so that `--help` answers at once."""
