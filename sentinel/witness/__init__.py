"""Receives what agents report of their own calls, and checks who sent it."""
