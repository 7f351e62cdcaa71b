"""The PrimoRL environment, its rewards, and every environment by name."""
