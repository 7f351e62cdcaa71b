"""One module for each vendor. `qtcore.vendors.registry` gives each its name."""
