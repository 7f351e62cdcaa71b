"""Run folders, and the migrations that keep old ones open."""
