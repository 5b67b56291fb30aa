"""More cells from a few, by physics."""
