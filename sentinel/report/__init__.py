"""Turns the sealed record into things that people take away."""
