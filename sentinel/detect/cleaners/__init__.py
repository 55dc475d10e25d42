"""Processes and jobs that keep destroying transcripts, or are set up to."""
