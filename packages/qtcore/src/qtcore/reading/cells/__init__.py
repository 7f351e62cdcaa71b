"""What a column of raw cells means: numbers, days, times and tickers."""
