"""Keeping what a run replaces or deletes, and taking the run back."""
