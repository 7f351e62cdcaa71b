"""The broker's terms, the ledger that applies them, and back-tests."""
