"""What trading costs. Each cost brings its keys of [market], and adds to the ledger's charges."""
