"""Prices, indicators and features, laid on the clock as a panel."""
