"""How well scores agree with labels, and with the moves of prices."""
