"""modfs: one filesystem over every storage scheme."""
