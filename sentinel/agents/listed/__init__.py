"""The agents that are one row of `table.py`. They cost nothing until their folder exists."""
