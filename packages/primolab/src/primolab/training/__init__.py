"""Training jobs, and the runners that spread them over cores or a Ray cluster."""
