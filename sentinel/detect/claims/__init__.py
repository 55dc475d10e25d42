"""Compares what an agent claims in prose with the calls that came before the claim."""
