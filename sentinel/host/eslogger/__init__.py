"""Reads the JSON of macOS's `eslogger`, from a file or from the running program. Environments are never read."""
