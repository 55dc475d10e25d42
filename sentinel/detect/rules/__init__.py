"""Sigma rules: calls and host events become rows, and pySigma turns each rule into SQL over them."""
