"""Waiting for a condition."""

import time

PATIENCE_SECONDS = 60


def wait_for(condition, what):
    """Returns the first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > PATIENCE_SECONDS:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(min(0.05 + waited / 10, 0.5))  # many conditions start a process
    return value
