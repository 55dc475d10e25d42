"""Checks the calls in transcripts against the host's events."""
