"""From OPL maps to cells and their tracks."""
