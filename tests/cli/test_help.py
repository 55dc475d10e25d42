import subprocess

import pytest

from sentinel.cli.main import JOBS
from tests.program import PROGRAM


def help_of(*command):
    return subprocess.run([PROGRAM, *command, "--help"], capture_output=True, text=True, check=True).stdout


def test_commands_are_grouped_by_job():
    sections = {part.split(":")[0]: part for part in help_of().split("\n\n")}
    assert sections.keys() >= JOBS.keys()
    assert "\n  verify " in sections["Prove"]


@pytest.mark.parametrize("group", ["", "memory", "rules", "replica"])
def test_no_summary_is_cut(group):
    assert not [line for line in help_of(*group.split()).splitlines()[1:] if line.endswith("...")]
