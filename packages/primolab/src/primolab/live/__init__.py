"""Decisions on the next session, from a saved run."""
