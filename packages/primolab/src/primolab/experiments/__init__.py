"""Runs, back-tests, tuning and transfer: from a study to a finished folder."""
