"""Back-tests, comparisons, the verdict and the audit."""
