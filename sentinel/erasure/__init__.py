"""Taking content out of the store: by an operator's order, by retention, or by never keeping it."""
