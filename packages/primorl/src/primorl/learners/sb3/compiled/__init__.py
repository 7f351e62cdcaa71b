"""Stable-Baselines3's PPO, A2C, SAC and DQN, with their gradients written out and compiled.

On networks this small, torch spends more time on its own book-keeping than on arithmetic. These
loops train Stable-Baselines3's own policies in place, and tests hold their updates equal to its.
"""
