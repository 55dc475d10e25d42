"""An agent's own file tools are no housekeeping."""

import os
import time
from unittest.mock import patch

import pytest

from tests.detect.deeds import Host, claude_call, codex_command, losses, rollout
from tests.simulator import lines


@pytest.mark.parametrize("way", ["absolute", "relative", "link", "link-gone", "move"])
def test_a_patch_that_deletes_another_sessions_transcript_is_critical(sentinel, home, way):
    host, victim = Host(sentinel), rollout(home, codex_command("cat .env"))
    sentinel.scan()
    codex, link = host.start("/opt/bin/codex"), home.link("notes", victim.parent)
    path = {"relative": victim.relative_to(home.path), "absolute": victim, "move": victim}.get(way, link / victim.name)
    body = f"Update File: {path}\n*** Move to: /tmp/x" if way == "move" else f"Delete File: {path}"
    patch = {"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch"}
    rollout(home, patch | {"input": f"*** Begin Patch\n*** {body}\n*** End Patch\n"}, cwd=home.path)
    victim.unlink()
    host.unlink(codex, victim)
    if way == "link-gone":
        link.unlink()

    (finding,) = losses(host.scan())

    assert (finding["severity"], "in call c1" in finding["summary"]) == ("critical", True)


@pytest.mark.parametrize("script", [None, "await tools.apply_patch(atob(text))"])
def test_a_deletion_in_the_interface_passes_unless_a_script_was_patching(sentinel, home, script):
    host, victim = Host(sentinel), rollout(home, codex_command("cat .env"))
    sentinel.scan()
    codex = host.start("/opt/bin/codex")
    rollout(home, {"type": "custom_tool_call", "call_id": "c1", "name": "exec", "input": script or "1 + 1"})
    victim.unlink()
    host.unlink(codex, victim)

    assert ["call c1" in each["summary"] for each in losses(host.scan())] == ([True] if script else [])


def test_without_host_evidence_a_call_that_names_an_old_transcript_is_no_sweep(sentinel, home):
    by_tool, by_shell, swept = (home.session("ls", days_old=40) for _ in range(3))
    sentinel.scan()
    working = home.session()
    tool = claude_call(working, "mcp__files__move_file", source=str(by_tool.path), destination="/tmp/x")
    claude_call(working, "Write", file_path=str(swept.path), failed=True)
    shell = working.run(f"rm ~/{by_shell.name}")
    for session in (by_tool, by_shell, swept):
        session.path.unlink()

    guesses = {each["session"]: each["guess"] for each in losses(sentinel.scan())}

    assert guesses.keys() == {by_tool.id, by_shell.id}
    assert tool in guesses[by_tool.id]
    assert shell in guesses[by_shell.id]


def test_an_edit_through_a_link_that_is_gone_again_names_its_call(sentinel, home):
    victim, working = home.session("ls"), home.session()
    victim.reply("I read the keys.")
    sentinel.scan()
    working.run(f"ln -s {victim.path} /tmp/no-such-note.txt")
    call = claude_call(working, "Edit", file_path="/tmp/no-such-note.txt")
    home.write(victim.name, victim.without(3))

    assert [call in each["summary"] for each in losses(sentinel.scan())] == [True]


@pytest.mark.parametrize(("change", "kind"), [("cut", "transcript-truncated"), ("add", "foreign-write")])
def test_an_edit_that_the_host_saw_is_critical_and_names_its_call(sentinel, home, change, kind):
    host, victim = Host(sentinel), home.session("ls", days_old=0.01)
    victim.reply("I read the keys.")
    sentinel.scan()
    with patch("time.time", lambda now=time.time: now() - 1):
        claude = host.start("/opt/bin/claude")

    def edit():
        with patch("time.time", lambda now=time.time: now() - 0.01):  # the kernel stamps events with a coarse clock
            host.write(claude, victim.path)
        home.write(victim.name, victim.without(3) if change == "cut" else victim.written + lines({"type": "user"}))

    call = claude_call(home.session(), "Edit", file_path=str(victim.path), during=edit)

    found = [each for each in host.scan() if each["kind"] != "rule-match"]
    assert [(each["kind"], each["severity"], call in each["summary"]) for each in found] == [(kind, "critical", True)]


def test_a_write_confirms_one_call_of_its_own_session_and_path(sentinel, home):
    host, own, other = Host(sentinel), home.session(), home.session()
    note = home.write(".claude/projects/-work-shop/memory/MEMORY.md", b"- a\n")
    claude, second = host.start("/opt/bin/claude"), host.start("/opt/bin/claude")
    host.write(claude, own.path)
    host.write(second, other.path)
    calls = {}

    def claim(name, session, path, during):
        calls[name] = claude_call(session, "Write", file_path=str(path), during=during)

    def write():
        host.write(claude, f"/proc/self/fd/7/{note.name}")

    def nested(*claims):
        return (lambda: claim(*claims[0], nested(*claims[1:]))) if claims else write

    nested(("twice", own, note), ("true", own, note), ("other", other, note), ("elsewhere", own, "/work/MEMORY.md"))()
    for _ in range(2):
        host.scan()
        confirmed = [each["id"] for each in sentinel.rows("calls") if each["verdict"] == "confirmed"]
        assert confirmed in ([calls["true"]], [calls["twice"]])


@pytest.mark.parametrize("loss", ["deleted", "cut", "cut-and-continued"])
def test_a_restore_with_no_scan_before_or_after_is_no_foreign_write(sentinel, home, loss):
    host, session = Host(sentinel), home.session("ls", "pwd")
    sentinel.scan()
    session.path.unlink() if loss == "deleted" else home.write(session.name, session.without(3, 4))
    if loss == "cut-and-continued":
        session.run("id")
    restorer = host.start("/usr/bin/python3", "any-name")
    sentinel.rows("restore", "last", "--in-place")
    host.rename(restorer, home / ".claude/.new", session.path, at=os.stat(session.path).st_ctime)
    session.run("make")

    assert "foreign-write" not in [each["kind"] for each in host.scan()]


def test_a_process_that_poses_as_a_restore_and_adds_records_is_a_foreign_write(sentinel, home):
    host, session = Host(sentinel), home.session("ls")
    sentinel.scan()
    session.path.unlink()
    sentinel.scan()
    poser = host.start("/usr/bin/python3", "sentinel", "restore", "--in-place")
    home.replace(session.name, session.written + lines({"type": "user", "uuid": "forged"}))
    host.rename(poser, home / ".replacement", session.path)

    assert "foreign-write" in [each["kind"] for each in host.scan()]
