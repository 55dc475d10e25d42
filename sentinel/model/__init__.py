"""The record types that packages share. Nothing here does any I/O."""
