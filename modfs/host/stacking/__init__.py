"""Schemes that stack: `wrapper+base://authority/path`."""
