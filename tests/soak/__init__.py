"""Faults, floods and fuzzing. The test_ modules run in CI; `make soak` runs the rest at length."""
