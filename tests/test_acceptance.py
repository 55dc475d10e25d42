"""The checks from outside, where they are at hand. Their `corpus` is tests/recordings."""

import subprocess
import sys

import pytest

from tests.needs import shared
from tests.program import PROGRAM


@pytest.mark.parametrize("suite", ["mirror", "homes", "damaged", "vaults", "guard"])
def test_acceptance(suite):
    done = subprocess.run(
        [sys.executable, shared("accept"), suite, "--sentinel", PROGRAM], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
