"""From the arguments of a call to its transfers, and what is refused at the outset."""
