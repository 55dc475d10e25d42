"""Does poison come back through learned skills? docs/skills.md has the results."""
