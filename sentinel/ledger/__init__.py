"""Append, sign, prove, verify and erase. docs/store-format.md is the specification."""
