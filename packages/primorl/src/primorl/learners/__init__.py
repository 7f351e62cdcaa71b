"""Agents and baselines, each behind the one learner interface."""
