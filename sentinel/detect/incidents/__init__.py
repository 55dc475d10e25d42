"""Groups the findings that share a cause into incidents, and gives each a title."""
