"""OPL from interferograms."""
