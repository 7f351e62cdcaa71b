"""The `primo` command. It parses, calls and prints, and holds no logic."""
