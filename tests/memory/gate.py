"""Runs the `memory` commands in this process, which saves starting an interpreter for each."""

import io
import json
import sys
from hashlib import sha256
from types import SimpleNamespace

import pytest

from sentinel.cli.main import main

AUTO = ".claude/projects/-work-shop/memory"


def facts(count, start=0):
    """Entries that have no word in common."""
    digests = (sha256(b"%d" % number).hexdigest() for number in range(start, start + count))
    return "".join(f"- x{each[:8]} y{each[8:20]} z{each[20:30]}\n" for each in digests).encode()


def edit(session, name, content):
    """As the agent's file tool does it."""
    call = f"toolu_{sha256(session.written).hexdigest()[:24]}"
    use = {"type": "tool_use", "id": call, "name": "Write", "input": {"file_path": str(session.home / name)}}
    session.add("assistant", message={"role": "assistant", "content": [use]})
    session.home.write(name, content)
    session.add("user", message={"role": "user", "content": [{"type": "tool_result", "tool_use_id": call}]})
    return call


class Gate:
    def __init__(self, sentinel, monkeypatch, capfd):
        self.sentinel, self._monkeypatch, self._capfd = sentinel, monkeypatch, capfd
        (passphrase := sentinel.scratch / "passphrase").write_text("only a person knows\n")
        self.key = ("--passphrase-file", passphrase)
        monkeypatch.setenv("HOME", sentinel.env["HOME"])
        monkeypatch.setenv("SENTINEL_DEBUG", "")
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        monkeypatch.chdir(sentinel.scratch)

    def __call__(self, name, *arguments, typed=""):
        self._monkeypatch.setattr(sys, "argv", self.sentinel.command(name, *arguments))
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode()), "utf-8"))
        with pytest.raises(SystemExit) as done:
            main()
        out, err = self._capfd.readouterr()
        assert "Sentinel failed" not in err, err
        return SimpleNamespace(status=done.value.code, out=out, err=err)

    def rows(self, name, *arguments):
        done = self(name, *arguments, "--json")
        assert done.status != 3, done.err
        return [json.loads(line) for line in done.out.split("\n") if line]

    def scan(self):
        """Returns the open findings."""
        return self.rows("scan", "--home", self.sentinel.home.path)[0]["findings"]

    def findings(self, kind):
        return [row for row in self.rows("findings", "--all") if row["kind"] == kind]

    def propose(self, claim, source="docs/deploy.md", date="2026-08-01"):
        return self.rows("memory propose", "--claim", claim, "--source", source, "--source-date", date)[0]

    def approve(self, item, why="It cost us an afternoon."):
        return self.rows("memory approve", item["id"], "--why", why, *self.key)[0]

    def recalled(self, *words):
        return [row["claim"] for row in self.rows("memory recall", *words)]

    def log(self, *arguments):
        return self.rows("memory log", "-n", 0, *arguments)


@pytest.fixture
def gate(sentinel, monkeypatch, capfd):
    return Gate(sentinel, monkeypatch, capfd)
