"""The whole pipeline on a simulated market."""
