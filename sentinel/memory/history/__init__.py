"""Who changed memory, what it lost, and what agents wrote into it without review."""
