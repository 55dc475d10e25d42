"""Wires the parts together. Only this package appends to the ledger."""
