"""Paper accounts: a forward record of a run, in the built-in ledger or at Alpaca."""
