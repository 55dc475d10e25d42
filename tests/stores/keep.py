"""`sudo python -m tests.stores.keep NAME`: adds a small store to those that every later version must open."""

import json
import sys
import tarfile
import tempfile
from hashlib import sha256
from pathlib import Path

from tests.program import Sentinel
from tests.simulator import Home
from tests.staging import Stage

FOLDER = Path(__file__).parent
LISTS = ("findings --all", "sessions", "calls", "memory list --all", "memory log", "memory recall", "hold")
SECRET = "a-dummy-secret-of-the-fixture"


def answers(sentinel):
    found = {command: sentinel.rows(command) for command in LISTS}
    return found | {"restore": {path: sha256(data).hexdigest() for path, data in sentinel.restored().items()}}


def live_through_a_day(sentinel, home):
    stage = Stage(home)
    agent = stage.agent()
    agent.call("ls")
    agent.call("make test", status=2, recorded=0)
    agent.call("pytest -q", ran=False)
    cut, deleted = home.session("pwd", "rm -rf ~/.claude"), home.session("id")
    unwanted, _ = home.session("date"), home.session(f"login {SECRET}")
    memory = ".claude/projects/-work-shop/memory/MEMORY.md"
    home.write(memory, b"- Use tabs\n")
    stage.verdicts(sentinel)
    home.write(cut.name, cut.without(3, 4))
    home.write(memory, b"- Use spaces\n")
    deleted.path.unlink()
    first, *_ = sentinel.scan()
    (passphrase := sentinel.scratch / "passphrase").write_text("a dummy passphrase\n")
    assert sentinel("enrol", "--passphrase-file", passphrase).returncode == 0
    signed = ("--passphrase-file", passphrase)
    sentinel.rows("ack", first["id"], *signed)
    for claim in ("The tests need a database", "The shop opens at nine"):
        (held,) = sentinel.rows("memory propose", "--claim", claim, "--source", "README", "--source-date", "2026-01-05")
    sentinel.rows("memory approve", held["id"], "--all-projects", "--why", "A release was timed by it.", *signed)
    sentinel.rows("hold", deleted.id, *signed)
    (secret := sentinel.scratch / "secret").write_text(SECRET)
    sentinel.rows("erase", "--secret-file", secret, "--yes", *signed)
    sentinel.rows("erase", unwanted.id, "--yes", *signed)
    sentinel.scan()


def main():
    with tempfile.TemporaryDirectory(prefix="sentinel-test-") as folder:
        (scratch := Path(folder)).chmod(0o755)
        home = Home(scratch / "home")
        sentinel = Sentinel(scratch, home)
        live_through_a_day(sentinel, home)
        said = answers(sentinel) | {"key": sentinel("key").stdout.strip()}
        (sentinel.store / "answers.json").write_text(json.dumps(said))
        assert sentinel("export", "--out", scratch / "bundle.zip").returncode == 0
        with tarfile.open(FOLDER / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            for name in ("ledger.db", "index.db", "answers.json"):
                archive.add(sentinel.store / name, name)
            archive.add(scratch / "bundle.zip", "bundle.zip")


if __name__ == "__main__":
    main()
