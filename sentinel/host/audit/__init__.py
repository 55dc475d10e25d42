"""Reads the Linux audit log. docs/audit-logs.md says what is sealed, and what a span proves.

files -> lines -> assembly -> recorder -> batches
"""
