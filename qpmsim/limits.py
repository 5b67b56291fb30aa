"""Sizes past which images are refused before anything is allocated."""

MAX_SIDE_PX = 16384
MAX_VALUES = 2**31
"""In one recording or one map."""
MAX_PLANES = 10**6
"""In a time-lapse, which is read a recording at a time."""
