"""The study file, its inputs and its folds."""
