"""Does poison come back through learned skills? docs/skills-reference.md has the results."""
