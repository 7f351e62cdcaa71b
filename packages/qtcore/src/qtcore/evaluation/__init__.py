"""Measures of an account, and tests of whether a result was luck."""
