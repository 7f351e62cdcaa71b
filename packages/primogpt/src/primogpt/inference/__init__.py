"""Scorers, local and remote, and the feature table that they fill."""
