"""Tells people about incidents. The ledger is the queue; each channel remembers what it has delivered."""
