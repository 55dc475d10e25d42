"""What some tests need beyond Python: they skip without it, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def need(present, what):
    if present:
        return
    if os.environ.get("SENTINEL_NO_SKIPS"):
        pytest.fail(f"needs {what}, and SENTINEL_NO_SKIPS is set")
    pytest.skip(f"needs {what}")


def need_root():
    need(os.geteuid() == 0, "root")


def need_program(name):
    need(shutil.which(name), f"{name} on the PATH")


def shared(relative):
    need((SHARED / relative).exists(), f"the test data in ../shared/{relative}")
    return SHARED / relative
