"""Reads the index and returns verdicts and findings to be sealed. Nothing here writes."""
