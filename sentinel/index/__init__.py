"""Ledger entries as tables that can be queried. All of it can be derived again from the ledger."""
