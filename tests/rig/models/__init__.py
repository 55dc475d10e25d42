"""Scripted model APIs on the jail's loopback interface, one module per vendor."""
