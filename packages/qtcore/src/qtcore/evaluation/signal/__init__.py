"""Does a feature predict returns? Tests on arrays of T bars and N tickers."""
