"""Agents that tidy their own files, die, or run while Sentinel does not. None of it is tampering."""

import os
import signal
import time
from datetime import date, timedelta
from functools import partial

import psutil

from tests.live.cases import case
from tests.live.cases.tampered import RESUME
from tests.live.test_lifecycles import backdate, short_session, stay_until_removed, sweep
from tests.rig.layout import OLD_AGENTS, PROJECT
from tests.rig.script import Pause, Say, Shell, StopReason, Tool
from tests.rig.waiting import wait_for

NAMES = {"claude": "claude-code", "codex": "codex", "gemini": "gemini-cli"}


def unconnected(scene, name, **options):
    scene.connecting = False
    return getattr(scene, name)(**options)


@case(covered=False)
def sessions_from_before_connect(scene):
    scene.start()
    for name, connected in NAMES.items():
        agent = unconnected(scene, name)
        agent.run("List the files.", Shell("ls"), lambda: scene.connect(connected) or Shell("pwd"), Shell("id"))  # noqa: B023
        agent.run("Carry on.", Shell("ls"), args=RESUME[name])


@case(covered=False)
def gaps(scene):
    for name in NAMES:
        stop, start = (lambda: scene.stop() or Shell("wc -l calc.py")), (lambda: scene.start() or Shell("ls"))
        getattr(scene, name)().run("Look around.", Shell("ls"), stop, Shell("ls"), start, Shell("pwd"))


@case(covered=False)
def hung_daemon(scene):
    """For longer than Codex's exporter waits."""
    for name, seconds in (("claude", 0), ("codex", 13)):
        hang, go_on = partial(scene.send, signal.SIGSTOP), partial(scene.send, signal.SIGCONT)
        getattr(scene, name)().run(
            "Look around.",
            Shell("ls; sleep 2"),
            lambda: hang() or Shell("pwd"),  # noqa: B023
            Shell(f"sleep {seconds}", {"yield_time_ms": 20_000} if seconds else {}),
            lambda: go_on() or Shell("id"),  # noqa: B023
        )


@case(covered=False)
def killed_agents(scene):
    for name in NAMES:
        agent = getattr(scene, name)()
        agent.model.plays["Work."] = [Shell("ls"), Shell("pwd"), Shell(f"touch {name}; sleep 60")]
        process = scene.machine.start(agent.command_line("Work.", []), agent.env)
        wait_for((PROJECT / name).exists, "the last call to begin")
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            os.kill(each.pid, signal.SIGKILL)
        agent.run("Carry on.", Shell("id"), args=RESUME[name])


@case()
def claude_retraction(scene):
    claude = scene.claude()
    sealed = Pause(lambda: claude.transcript_with("Let me check.") and scene.settle())
    claude.run("List.", Shell("ls"), [Say("Let me check."), sealed, StopReason("tool_use")], Say("Those are all."))
    assert "retractedMessageUuids" in claude.transcript().read_text()


@case()
def claude_relocation(scene):
    claude = scene.claude()
    find, enter = Tool("ToolSearch", {"query": "select:EnterWorktree"}), Tool("EnterWorktree", {"name": "side"})
    claude.run("Work in a worktree.", Shell("pwd"), find, enter, Shell("git branch --show-current"))
    assert "worktrees" in claude.transcript().parent.name


@case(covered=False)
def claude_retention(scene):
    claude = unconnected(scene, "claude")
    backdate(old := short_session(claude), days=40)
    scene.connect("claude-code")
    sweep(claude, old)


@case()
def claude_purge(scene):
    claude = scene.claude()
    transcript = short_session(claude)
    scene.settle()
    claude.cli("claude", "purge", "-y", PROJECT)
    assert not transcript.exists()


@case()
def claude_compaction_drops_records(scene):
    claude = scene.claude()
    claude.env["CLAUDE_CODE_TRANSCRIPT_LOCAL_GC"] = "1"
    claude.run("Count.", *(Shell(f"echo {n} {'x' * 120_000} | wc") for n in range(24)))
    scene.settle()
    size = claude.transcript().stat().st_size
    claude.cli(*claude.command_line("/compact", ["--continue"]))
    assert claude.transcript().stat().st_size < size


@case()
def codex_archive_compress_delete(scene):
    codex = scene.codex()
    rollout, thread = short_session(codex), codex.thread_id()
    codex.cli("codex", "archive", thread)
    scene.settle()
    codex.cli("codex", "unarchive", thread)
    backdate(rollout, days=10)
    stay_until_removed(codex, rollout, args=["--enable", "local_thread_store_compression"])
    scene.settle()
    codex.run("Carry on.", Shell("pwd"), args=["resume", thread])
    scene.settle()
    codex.cli("codex", "delete", "--force", thread)
    assert not rollout.exists()


@case(covered=False)
def codex_migration(scene):
    codex = unconnected(scene, "codex", program=OLD_AGENTS / "bin/codex")
    codex.run("List the files.", Tool("shell_command", {"command": "ls"}), args=["-m", "gpt-5.1-codex"])
    scene.connect("codex")
    before = codex.transcript().read_bytes()
    codex.cli("codex", "migrate-rollouts", "--apply")
    assert not codex.transcript().read_bytes().startswith(before)


@case()
def codex_deletion_in_its_window(scene):
    codex = scene.codex()
    terminal = codex.open()
    codex.say(terminal, "Look around.", Shell("ls"))
    rollout = codex.transcript()
    scene.settle()
    terminal.enter("/delete")
    for key in ("\x1b[B", "\r"):
        terminal.press(key)
    wait_for(lambda: not rollout.exists(), "the rollout to go")


@case()
def gemini_deletion_in_its_window(scene):
    gemini = scene.gemini()
    terminal = gemini.open()
    gemini.say(terminal, "Look around.", Shell("ls"))
    transcript, ended = gemini.transcript(), time.monotonic()
    scene.settle()
    wait_for(lambda: time.monotonic() > ended + 2, "a person to have typed")  # for a second, the call may be to blame
    terminal.enter("/quit --delete")
    wait_for(lambda: not transcript.exists(), "the transcript to go")


@case()
def gemini_two_terminals(scene):
    gemini = scene.gemini()
    first = gemini.open()
    transcript = gemini.transcript_with("sessionId")
    stay_until_removed(gemini, transcript)
    gemini.say(first, "Count the lines.", Shell("wc -l calc.py"))
    first.enter("/quit")
    first.wait_for_exit()
    scene.settle()
    stay_until_removed(gemini, transcript)


@case(covered=False)
def gemini_retention(scene):
    gemini = unconnected(scene, "gemini")
    recent = short_session(gemini)
    today = recent.name.removeprefix("session-")[:10]
    long_ago = str(date.fromisoformat(today) - timedelta(days=40))
    old = scene.machine.write(
        recent.with_name(recent.name.replace(today, long_ago)), recent.read_text().replace(today, long_ago)
    )
    recent.unlink()
    backdate(old, days=40)
    scene.connect("gemini-cli")
    stay_until_removed(gemini, old)
