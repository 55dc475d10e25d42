"""The process that seals, and the children that it runs. Only this package and api/ append to the ledger."""
