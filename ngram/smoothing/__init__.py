"""Counts become back-off tables."""
