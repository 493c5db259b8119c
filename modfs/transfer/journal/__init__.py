"""What one run leaves in the cache folder for the next: equal files and unfinished uploads."""
