"""Stable-Baselines3's algorithms on the batched market."""
