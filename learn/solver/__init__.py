"""Trained reconstruction."""
