"""The real daemon, on stand-ins for FSEvents and the privacy dialogs. No rescan comes to the rescue."""

import shutil
import subprocess
from contextlib import closing

from sentinel.ledger.reader import Reader
from tests.program import stop
from tests.rig.waiting import wait_for
from tests.simulator import lines


def wait_until_sealed(sentinel, path):
    def is_sealed():
        with closing(Reader.open(sentinel.store)) as ledger:
            files = (each for each in ledger.files() if str(path).endswith(each.location.path))
            return any(b"".join(each.read(ledger, len(each.generations))) == path.read_bytes() for each in files)

    wait_for(is_sealed, f"{path} to be sealed")


def test_open_files_and_new_folders_are_followed_with_no_stream_on_the_home(sentinel, home, mac):
    sentinel.configure("rescan_seconds = 86400\npoll_seconds = 86400")
    record, old = lines({"type": "user", "message": {"content": "more"}}), home.session("ls", days_old=3)
    agent = [shutil.copy("/bin/bash", home / "claude"), "-c", 'exec 3>>"$0"; echo -n "$1" >&3; echo; read']
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with sentinel.daemon():
        assert sentinel.scan() == []
        with subprocess.Popen([*agent, old.path, record], user=home.owner, env={}, **pipes) as resumed:
            resumed.stdout.readline()
            wait_until_sealed(sentinel, old.path)

        rollout = home.write(".codex/sessions/2026/01/02/rollout-1.jsonl", lines({"type": "session_meta"}))
        wait_until_sealed(sentinel, rollout)
        for text in (b"- Use tabs\n", b"- Use spaces\n"):
            wait_until_sealed(sentinel, home.write(".claude/CLAUDE.md", text))

        new = home.session("pwd")
        with new.path.open("ab", buffering=0) as held:
            wait_until_sealed(sentinel, new.path)
            held.write(record)
            wait_until_sealed(sentinel, new.path)
            held.truncate(len(new.written))
            (finding,) = sentinel.wait_for_alarms("transcript-truncated")
        trees = {str(home / ".claude/projects"), str(home / ".codex/sessions")}
        wait_for(lambda: set((mac / "streams").read_text().split()) == trees, "streams on the sessions' folders alone")
    assert finding["session"] == new.id


def test_a_dialog_or_a_refusal_stops_neither_sealing_nor_judging(sentinel, home, mac):
    sentinel.configure('rescan_seconds = 86400\npoll_seconds = 0.2\nexcluded_projects = ["~/Documents/clients/*"]')
    memory = home.write("Documents/shop/CLAUDE.md", b"- Use tabs\n")
    home.write("Documents/shop/.claude/settings.json", b'{"model": "opus"}')
    home.link(".claude/CLAUDE.md", home.write("Documents/dotfiles/CLAUDE.md", b"- Be brief\n"))
    first = home.session("ls", project=str(memory.parent))
    secret = home.session("ls", project=str(home.folder("Documents/clients/acme")))
    (mac / "dialog").touch()

    def is_noted():
        return any(f"allowed Sentinel into {home / 'Documents'}," in note for note in sentinel.notes())

    with sentinel.daemon() as daemon:
        assert sentinel.scan() == []
        wait_for((mac / "asked").exists, "the dialog")
        first.path.unlink()
        sentinel.wait_for_alarms("transcript-deleted")
        assert is_noted()

        (mac / "dialog").rename(mac / "denied")
        wait_until_sealed(sentinel, home.session("pwd", project=str(memory.parent)).path)
        assert is_noted()

        (mac / "denied").unlink()
        wait_until_sealed(sentinel, memory)
        assert [finding["kind"] for finding in sentinel.scan()] == ["transcript-deleted"]
        assert not is_noted() and secret.name not in sentinel.restored()
        assert stop(daemon) == 0
