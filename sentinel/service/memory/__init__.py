"""Wires up the sealing of memory files, their judging, and the review gate."""
