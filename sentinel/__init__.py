"""Sentinel keeps a signed copy of what coding agents record, and checks it against the host."""

__version__ = "0.5.0"
