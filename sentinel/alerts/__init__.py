"""Tells people about findings. The ledger is the queue; each channel remembers what it has delivered."""
