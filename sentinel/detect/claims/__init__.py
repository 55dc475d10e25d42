"""Holds what an agent reports in prose against the calls that came before it."""
