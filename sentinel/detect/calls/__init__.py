"""Holds the calls in transcripts against what the host saw."""
