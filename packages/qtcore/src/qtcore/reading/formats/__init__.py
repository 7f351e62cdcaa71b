"""Each kind of file, opened as tables of raw cells."""
