import signal
import tempfile
from pathlib import Path

import pytest

from tests.program import Sentinel
from tests.simulator import Home

# A shell's background job ignores Ctrl-C, and so would the programs that the tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def scratch():
    """Unlike `tmp_path`, a folder that the home's owner can reach."""
    with tempfile.TemporaryDirectory(prefix="sentinel-test-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder).resolve()


@pytest.fixture
def home(scratch):
    return Home(scratch / "home")


@pytest.fixture
def sentinel(scratch, home):
    return Sentinel(scratch, home)
