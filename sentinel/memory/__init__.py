"""Protects what agents remember: the check, the guard, the review gate, and proven skills."""
