"""macOS does not say who made a socket whose other end is closed, and an agent closes a hook's input once written."""

from sentinel.model.witness import Report

FORGETTING = """
import dataclasses, select
from sentinel.system import platform

def peer_of(connection, real=platform.peer_of):
    ended = select.poll()
    ended.register(connection, select.POLLHUP)
    return 0 if ended.poll(0) else real(connection)[0], real(connection)[1]

platform.peer_of, platform.HERE = peer_of, dataclasses.replace(platform.LINUX, has_proc=False)
"""


def test_such_a_report_is_sealed_and_accuses_nobody(sentinel, witnesses):
    (sentinel.scratch / "sitecustomize.py").write_text(FORGETTING)
    sentinel.env["PYTHONPATH"] = str(sentinel.scratch)
    payload = b'{"session_id": "a", "cwd": "/work/shop", "hook_event_name": "Stop", "text": "closed"}'
    run = f"subprocess.call({witnesses.claude!r}, shell=True, stdin=theirs)"
    with sentinel.daemon():
        claude = witnesses.start("claude")
        claude(witnesses.hook("a", "open"))
        claude(f"(lambda ours, theirs: [ours.sendall({payload!r}), ours.close(), {run}])(*socket.socketpair())")
        witnesses.wait_for("closed")
        assert sentinel.scan() == []
    assert witnesses.texts() == {"open": True, "closed": False} and len(witnesses.records(Report)) == 2
