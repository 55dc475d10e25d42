"""Erases as an operator does, and looks for what is left with none of Sentinel's code."""

import json
import subprocess
from contextlib import suppress

from tests.ledger import independent
from tests.rig.waiting import PATIENCE_SECONDS

KEY = "kQ7vXp2LmZ9rTw4NbY6cHs1D"


class Eraser:
    def __init__(self, sentinel):
        self._sentinel = sentinel
        (sentinel.scratch / "phrase").write_text("correct horse\n")
        self.phrase = ("--passphrase-file", sentinel.scratch / "phrase")

    def run(self, *arguments, piped=""):
        command = self._sentinel.command("erase", *self.phrase, *arguments)
        options = {"env": self._sentinel.env, "capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
        done = subprocess.run(command, input=piped, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def secret(self, text=KEY, *arguments):
        return _answer(self.run("--secret", "--yes", "--json", *arguments, piped=text + "\n"))

    def session(self, session, *arguments):
        return _answer(self.run(session[:8], "--yes", "--json", *arguments))

    def holders(self, text):
        """The store's files that hold the text as they lie, and the kinds of entry that do once unpacked."""
        store, wanted = self._sentinel.store, text.encode()
        files = {path.name for path in store.rglob("*") if wanted in _content(path)}
        return files | {kind for kind, _, _, body in independent.verify(store) if wanted in (body or b"")}

    def findings(self):
        """All but that of the operator key, which the first action enrols."""
        return [each for each in self._sentinel.findings(everything=True) if each["kind"] != "operator-key"]

    def verified(self):
        (found,) = self._sentinel.rows("verify", "--deep")
        assert found["state"] == "intact", found
        return found["erasures"]


def blank(record):
    return bytes(len(record) - 1) + b"\n"


def _content(path):
    with suppress(FileNotFoundError):  # a daemon's journals and half-written files come and go
        return path.read_bytes() if path.is_file() else b""
    return b""


def _answer(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
