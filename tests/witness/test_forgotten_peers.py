"""macOS does not say who made a socket whose other end is closed, and an agent closes a hook's input once written."""

import shlex
from dataclasses import replace

from sentinel.system.platform import LINUX
from sentinel.witness import address

FORGETTING = """
import dataclasses, select
from sentinel.system import platform

def peer_of(connection, real=platform.peer_of):
    ended = select.poll()
    ended.register(connection, select.POLLHUP)
    return 0 if ended.poll(0) else real(connection)[0], real(connection)[1]

platform.peer_of, platform.HERE = peer_of, dataclasses.replace(platform.LINUX, has_proc=False)
"""


def test_such_a_report_counts_only_if_the_agent_holds_both_outputs_of_a_hook(sentinel, witnesses, monkeypatch):
    (sentinel.scratch / "sitecustomize.py").write_text(FORGETTING)
    sentinel.env["PYTHONPATH"] = str(sentinel.scratch)
    monkeypatch.setattr(address, "HERE", replace(LINUX, has_proc=False))
    hook = witnesses.address.hook_command("claude-code", awaited=False)
    cases = {
        "a hook": (hook, "out", "err"),
        "one socket twice": (hook, "out", "out"),
        "a pipe": (hook, "out", "pipe"),
        "further down": (f"({hook}); true", "out", "err"),
        "a tool's shell": (f"eval {shlex.quote(hook)} && pwd -P >| /dev/null", "out", "err"),
    }
    with sentinel.daemon():
        claude = witnesses.start("claude")
        claude(witnesses.hook("a", "open"))
        for text, (command, *outputs) in cases.items():
            payload = {"session_id": "a", "cwd": "/work/shop", "hook_event_name": "Stop", "text": text}
            claude(f"closed_hook({command!r}, {payload!r}, *{outputs!r})")
            witnesses.wait_for(text)
        assert sentinel.scan() == []
    assert [text for text, counts in witnesses.texts().items() if counts] == ["open", "a hook"]
