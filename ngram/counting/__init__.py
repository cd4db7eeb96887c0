"""Ids become a stack of sparse count matrices."""
