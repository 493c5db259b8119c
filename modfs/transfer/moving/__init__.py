"""What a worker does with one file or part: compare, carry, verify."""
