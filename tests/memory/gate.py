"""The `memory` commands, as an operator and an agent use them."""

import json
from contextlib import contextmanager
from hashlib import sha256
from types import SimpleNamespace

import pytest

from tests.cli import in_process

AUTO = ".claude/projects/-work-shop/memory"


def facts(count, start=0):
    """Entries that have no word in common."""
    digests = (sha256(b"%d" % number).hexdigest() for number in range(start, start + count))
    return "".join(f"- x{each[:8]} y{each[8:20]} z{each[20:30]}\n" for each in digests).encode()


@contextmanager
def calling(session, tool, **arguments):
    """The block runs between a call and its result, however long it takes. Yields the call's id."""
    call = f"toolu_{sha256(session.written).hexdigest()[:24]}"
    use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
    session.add("assistant", message={"role": "assistant", "content": [use]})
    yield call
    session.add("user", message={"role": "user", "content": [{"type": "tool_result", "tool_use_id": call}]})


def edit(session, name, content):
    """As the agent's file tool does it."""
    with calling(session, "Write", file_path=str(session.home / name)) as call:
        session.home.write(name, content)
    return call


class Gate:
    def __init__(self, sentinel):
        self.sentinel = sentinel
        (passphrase := sentinel.scratch / "passphrase").write_text("only a person knows\n")
        self.key = ("--passphrase-file", passphrase)

    def __call__(self, name, *arguments, typed=""):
        done = in_process.run(self.sentinel, name, *arguments, typed=typed)
        return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr)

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
def gate(sentinel):
    return Gate(sentinel)
