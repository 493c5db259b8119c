"""Mirroring a local folder for as long as it changes."""
