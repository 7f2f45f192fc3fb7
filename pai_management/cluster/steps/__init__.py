"""One file per step. Each is a pure function from what is wanted and seen to changes."""
