"""Sweeps of any setting, through the whole chain from phantom to classifier."""
