"""Decides whether a run passed, by the host, its exit status or its output. Agents' claims and skills rely on this."""
