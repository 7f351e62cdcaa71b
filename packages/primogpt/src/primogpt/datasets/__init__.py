"""Choosing articles, labelling them, and instruction data."""
