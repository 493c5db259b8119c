"""From the listings of both sides to the steps that would make them equal."""
