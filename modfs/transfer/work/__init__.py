"""Performing tasks. Nothing here knows where it runs, counts anything or keeps a journal."""
