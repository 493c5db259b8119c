"""What one run leaves in the cache folder for the next."""
