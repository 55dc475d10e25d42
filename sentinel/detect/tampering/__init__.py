"""Deleted, cut and rewritten transcripts, and writes that are not the agent's own."""
