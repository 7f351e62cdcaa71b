"""Simulated markets, in which the best possible trader is known."""
