"""OPL from defocused bright-field frames."""
