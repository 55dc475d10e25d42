"""Housekeeping that the agent modules and the detectors explain between them, through two scans of a home."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import zstandard

from tests.agents import test_codex, test_gemini_cli, test_opencode
from tests.agents.transcripts import jsonl, line


class Home:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "home"
        self.path.mkdir()

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def run(self, *words):
        command = [
            Path(sys.executable).with_name("sentinel"),
            *words,
            "--home",
            self.path,
            "--store",
            self.folder / "s",
        ]
        done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(self.path)}, timeout=120)
        assert done.returncode < 3, done.stderr
        return done.stdout

    def alarms(self):
        self.run("scan")
        return [json.loads(finding)["kind"] for finding in self.run("findings", "--json").splitlines()]


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.mark.parametrize(("kept", "alarms"), [(4, []), (2, ["transcript-deleted"])], ids=["equal", "differs"])
def test_a_compressed_copy_must_hold_every_record(home, kept, alarms):
    rollout = home.write(f".codex/{test_codex.NAME}", jsonl(test_codex.SESSION))
    home.run("scan")
    home.write(f".codex/{test_codex.NAME}.zst", zstandard.compress(jsonl(test_codex.SESSION[:kept])))
    rollout.unlink()

    assert home.alarms() == alarms


def test_gemini_rewriting_its_old_form_is_quiet_until_a_call_goes(home):
    def write(messages):
        home.write(
            f".gemini/{test_gemini_cli.OLD_NAME}", line({**header, "lastUpdated": len(messages), "messages": messages})
        )

    header, *messages = test_gemini_cli.SESSION
    write(messages[:2])
    home.run("scan")
    write(messages)
    assert home.alarms() == []

    write([messages[0], *messages[2:]])
    assert home.alarms() == ["transcript-rewritten"]


def test_opencode_is_quiet_until_a_finished_row_changes(home):
    database = test_opencode.Database(home.write(".local/share/opencode/opencode.db", b""))
    database.message(1, done=False)
    database.tool("c1", 1, status="running")
    home.run("scan")
    database.tool("c1", 1, metadata={"exit": 1})
    database.message(1)
    assert home.alarms() == []

    database.tool("c1", 1, metadata={"exit": 0})
    database.connection.close()
    assert home.alarms() == ["transcript-rewritten"]
