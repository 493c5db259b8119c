"""From the listings of two trees to steps. Nothing here changes either tree."""
