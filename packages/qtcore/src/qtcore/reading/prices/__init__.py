"""Bars, with their times, volumes, splits and dividends."""
