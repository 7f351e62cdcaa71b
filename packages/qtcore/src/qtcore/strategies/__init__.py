"""Strategies that are functions of the past."""
