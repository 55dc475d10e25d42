"""Reads the record for a person: conversations, diffs, search, the timeline, restores, reports and exports."""
