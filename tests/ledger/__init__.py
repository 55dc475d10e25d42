"""The signed store."""
