"""Typed requests and their answers, over the daemon's socket or under the store's lock."""
