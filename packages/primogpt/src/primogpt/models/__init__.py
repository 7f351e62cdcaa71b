"""Finding, identifying and loading models."""
