"""Does a feature file hold a signal? The tables and the page of `primo grade`."""
