"""Finding a scheme's plugin, checking it, and gathering its options and hooks."""
