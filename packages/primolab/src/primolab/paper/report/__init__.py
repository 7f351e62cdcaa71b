"""A paper account's record as a run folder, set against what its back-test promised."""
