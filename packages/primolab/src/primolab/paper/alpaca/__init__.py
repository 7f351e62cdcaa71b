"""Alpaca's paper service as an account's broker."""
