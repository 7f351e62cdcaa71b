"""Calls to models that run elsewhere."""
