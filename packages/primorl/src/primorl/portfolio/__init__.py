"""From forecasts to trades: the trading rule, a smooth ledger to fit it on, and restraint."""
