from pathlib import Path

import pytest

from tests.simulator import Home


@pytest.fixture
def home(scratch):
    (scratch / "Users").mkdir()
    return Home(scratch / "Users/dev")


@pytest.fixture
def mac(sentinel):
    """Has `sentinel` run on the stand-ins. Returns the folder of their switches."""
    (folder := sentinel.scratch / "mac").mkdir()
    sentinel.env |= {"MAC": str(folder), "PYTHONPATH": str(Path(__file__).with_name("stand_ins"))}
    return folder


@pytest.fixture
def program(tmp_path):
    """Writes a shell script that stands in for one of the system's programs, and runs in its own folder."""

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\ncd {tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return write
