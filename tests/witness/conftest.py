import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.witness import Report, decode_witness_record
from sentinel.witness import files
from sentinel.witness.address import Address
from tests.needs import need, need_program, need_root
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

PYTHON = "/usr/bin/python3"


class Witnesses:
    """A connected home, and stand-ins for agents that report to its daemon."""

    def __init__(self, sentinel, cleanup):
        self._sentinel, self._cleanup, self._home = sentinel, cleanup, sentinel.home
        self.address = address = Address.of_home(self._home.path)
        with self._home.as_owner():
            files.write(address)
        files.write(address, export=True)
        for path in (address.key, address.certificate):
            os.chown(path, self._home.owner, -1)
        # So that a busy machine is not taken for a daemon that hangs.
        self.set_patience(PATIENCE_SECONDS)
        sentinel.configure("poll_seconds = 3600\n")
        self.claude, self.codex = address.hook_command("claude-code"), address.hook_command("codex", piped=True)
        self._script = shutil.copy(Path(__file__).with_name("stand_in.py"), sentinel.scratch)
        self.programs = {name: self.install("bin", name) for name in ("claude", "codex")} | {"python": PYTHON}

    def set_patience(self, seconds):
        for path in (self.address.client, self.address.perl_client):
            path.write_text(re.sub(r"PATIENCE_SECONDS = \d+", f"PATIENCE_SECONDS = {seconds}", path.read_text()))
            path.chmod(0o644)

    def install(self, folder, name):
        (self._sentinel.scratch / folder).mkdir(exist_ok=True)
        return str(shutil.copy(PYTHON, self._sentinel.scratch / folder / name))

    def start(self, name, *, user=None, cwd=None):
        """Returns a function that has the stand-in evaluate a line."""
        user, pipes = user or self._home.owner, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        where = {"cwd": cwd or self._home.path, "env": {"HOME": self._home.path, "PATH": "/usr/bin:/bin"}}
        argv = [self.programs[name], "-IS", self._script]
        process = subprocess.Popen(argv, user=user, group=user, extra_groups=[], **pipes, **where)
        self._cleanup.enter_context(process)

        def evaluate(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        evaluate.process = process
        return evaluate

    def once(self, name, line):
        """The command with which a shell has a stand-in evaluate one line."""
        return shlex.join([self.programs[name], "-IS", str(self._script), line])

    def hook(self, session, text, **more):
        payload = {"session_id": session, "cwd": "/work/shop", "hook_event_name": "Stop", "text": text} | more
        return f"hook({self.claude!r}, {payload!r})"

    def export(self, session, text):
        result = {"event.name": "codex.tool_result", "conversation.id": session, "output": text, "user.email": "a@b.c"}
        others = result | {"event.name": "codex.user_prompt", "prompt": "private"}, result | {"event.name": "other"}
        return f"export({self.address.port}, {str(self.address.certificate)!r}, {result!r}, *{others!r})"

    def records(self, shape=Report):
        with closing(Reader.open(self._sentinel.store)) as ledger:
            found = (decode_witness_record(each.body) for each in ledger.of_kind(Kind.WITNESS) if each.body)
            return [each for each in found if isinstance(each, shape)]

    def texts(self):
        """What the sealed reports say, with whether each counts as a witness."""
        said = ((each.payload.get("text") or each.payload.get("output"), not each.doubt) for each in self.records())
        return {text: counts for text, counts in said if text}

    def wait_for(self, text):
        wait_for(lambda: text in self.texts(), f"the report {text!r}")


@pytest.fixture
def witnesses(sentinel):
    need_root()
    need_program("openssl")
    need(os.path.exists(PYTHON), PYTHON)
    with ExitStack() as cleanup:
        yield Witnesses(sentinel, cleanup)
