"""Follows the paths that it is handed, and says how their bytes changed. It knows no agent."""
