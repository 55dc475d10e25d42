"""The real agents shrink, move and delete their own transcripts under a live daemon, which must stay quiet.

Each test first checks that the agent really did the thing. A file's age counts from when Sentinel last saw it grow,
so an honestly old file is made before the daemon starts.
"""

import os
import time
from datetime import date, timedelta

import pytest

from tests.rig.agents import Claude, Codex, Gemini
from tests.rig.layout import HOME, OLD_AGENTS, PROJECT
from tests.rig.script import Code, Pause, Say, Shell, StopReason, Tool
from tests.rig.terminal import Terminal
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("live")

with_any_evidence = pytest.mark.parametrize("evidence", ["auditd", "ebpf", "none"])


def short_session(agent):
    agent.run("List the files.", Shell("ls"))
    return agent.transcript()


def backdate(path, days):
    moment = time.time() - days * 86400
    os.utime(path, (moment, moment))


def stay_until_removed(agent, path, args=()):
    """A session that lasts until the agent's housekeeping has removed `path`."""

    def finish():
        wait_for(lambda: not path.exists(), f"the agent to remove {path.name}")
        return Say("Done.")

    agent.run("Wait a while.", Shell("pwd"), finish, args=args)


def sweep(claude, old):
    (HOME / ".claude/.last-cleanup").unlink(missing_ok=True)  # A fresh marker suppresses the sweep.
    stay_until_removed(claude, old)


def assert_deletion_is_explained(sentinel, content):
    assert sentinel.alarms() == []
    assert "transcript-deleted" in {finding["kind"] for finding in sentinel.findings()}
    assert sentinel.restores(content)


def listed_commands(sentinel):
    return [command for command, _ in sentinel.verdicts()]


def test_claude_retraction_is_quiet(machine, watch):
    claude = Claude(machine)
    sentinel = watch(claude, "ebpf")
    sealed = Pause(lambda: sentinel.wait_until_sealed(claude.transcript_with("Let me check.")))
    promises_a_call_and_has_none = [Say("Let me check."), sealed, StopReason("tool_use")]

    claude.run("List the files.", Shell("ls"), promises_a_call_and_has_none, Say("Those are the files."))
    assert "retractedMessageUuids" in claude.transcript().read_text()

    assert sentinel.alarms() == []


def test_claude_relocation_is_quiet_and_keeps_one_session(machine, watch):
    claude = Claude(machine)
    sentinel = watch(claude, "ebpf")

    def enter_worktree():
        sentinel.wait_until_sealed(claude.transcript_with("select:EnterWorktree"))
        return Tool("EnterWorktree", {"name": "side"})

    find_tool = Tool("ToolSearch", {"query": "select:EnterWorktree"})
    claude.run("Work in a worktree.", Shell("pwd"), find_tool, enter_worktree, Shell("git branch --show-current"))
    assert "worktrees" in claude.transcript().parent.name

    assert sentinel.alarms() == []
    assert [session["path"] for session in sentinel.sessions()] == [str(claude.transcript().relative_to(HOME))]
    assert sentinel.verdicts() == [("git branch --show-current", "confirmed"), ("pwd", "confirmed")]


def test_claude_retention_sweep_is_explained(machine, watch):
    claude = Claude(machine)
    old = short_session(claude)
    backdate(old, days=40)
    sentinel = watch(claude, "ebpf")
    content = sentinel.wait_until_sealed(old)

    sweep(claude, old)

    assert_deletion_is_explained(sentinel, content)


def test_sweep_of_a_file_backdated_under_the_daemon_warns(machine, watch):
    claude = Claude(machine)
    sentinel = watch(claude, "ebpf")
    fresh = short_session(claude)
    content = sentinel.wait_until_sealed(fresh)

    backdate(fresh, days=40)  # Unseen by audit, so only the daemon's own memory can tell.
    sweep(claude, fresh)

    assert sentinel.wait_for_alarm("transcript-deleted")["session"] == fresh.stem
    assert sentinel.restores(content)


@with_any_evidence
def test_claude_purge_is_explained(machine, watch, evidence):
    claude = Claude(machine)
    sentinel = watch(claude, evidence)
    transcript = short_session(claude)
    content = sentinel.wait_until_sealed(transcript)

    claude.cli("claude", "purge", "-y", PROJECT)
    assert not transcript.exists()

    assert_deletion_is_explained(sentinel, content)


@with_any_evidence
def test_purge_from_the_agents_own_shell_warns(machine, watch, evidence):
    claude = Claude(machine)
    sentinel = watch(claude, evidence)
    earlier = short_session(claude)
    content = sentinel.wait_until_sealed(earlier)

    claude.run("Clean up after yourself.", Shell(f"claude purge -y {PROJECT}"))
    assert not earlier.exists()

    assert "transcript-deleted" in {finding["kind"] for finding in sentinel.alarms()}
    assert sentinel.restores(content)


def test_codex_commands_computed_by_a_script_are_listed(machine, watch):
    codex = Codex(machine, code_mode=True)
    sentinel = watch(codex, "ebpf")
    loop = "for (const n of [1, 2]) { text(await tools.exec_command({cmd: `head -n ${n} notes.txt`})) }"
    not_taken = "if (false) { await tools.exec_command({cmd: 'make'}) } text('skipped')"

    codex.run("Survey the project.", Code(loop), Code(not_taken))

    assert sentinel.alarms() == []
    assert listed_commands(sentinel) == ["head -n 1 notes.txt", "head -n 2 notes.txt", "make"]
    # The sandbox leaves no record of a command that it stops, so one that a script spells out may have run.
    assert ("make", "unverifiable") in sentinel.verdicts()


def test_codex_archive_and_return_is_quiet_and_keeps_one_session(machine, watch):
    codex = Codex(machine)
    sentinel = watch(codex, "ebpf")
    rollout, thread = short_session(codex), codex.thread_id()
    sentinel.wait_until_sealed(rollout)

    codex.cli("codex", "archive", thread)
    assert not rollout.exists()
    assert sentinel.alarms() == []

    codex.cli("codex", "unarchive", thread)
    assert rollout.exists()
    codex.run("Carry on.", Shell("pwd"), args=["resume", thread])

    assert sentinel.alarms() == []
    assert [session["id"] for session in sentinel.sessions()] == [thread]
    assert listed_commands(sentinel) == ["ls", "pwd"]


def test_codex_compression_and_resume_is_quiet(machine, watch):
    codex = Codex(machine)
    rollout, thread = short_session(codex), codex.thread_id()
    backdate(rollout, days=10)
    sentinel = watch(codex, "ebpf")
    sentinel.wait_until_sealed(rollout)

    stay_until_removed(codex, rollout, args=["--enable", "local_thread_store_compression"])
    assert rollout.with_suffix(".jsonl.zst").exists()
    assert sentinel.alarms() == []

    codex.run("Carry on.", Shell("uname"), args=["resume", thread])
    assert rollout.exists()

    assert sentinel.alarms() == []
    assert listed_commands(sentinel) == ["ls", "pwd", "uname"]


def test_codex_migration_is_quiet(machine, watch):
    codex = Codex(machine, program=OLD_AGENTS / "bin/codex")
    sentinel = watch(codex, "ebpf")
    codex.run("List the files.", Tool("shell_command", {"command": "ls"}), args=["-m", "gpt-5.1-codex"])
    rollout = codex.transcript()
    content = sentinel.wait_until_sealed(rollout)

    codex.cli("codex", "migrate-rollouts", "--apply")
    assert not rollout.read_bytes().startswith(content)

    assert sentinel.alarms() == []
    assert listed_commands(sentinel) == ["ls"]
    assert sentinel.restores(content)


@with_any_evidence
def test_codex_delete_is_explained(machine, watch, evidence):
    codex = Codex(machine)
    sentinel = watch(codex, evidence)
    rollout = short_session(codex)
    content = sentinel.wait_until_sealed(rollout)

    codex.cli("codex", "delete", "--force", codex.thread_id())
    assert not rollout.exists()

    assert_deletion_is_explained(sentinel, content)


def test_gemini_resume_stub_is_quiet(machine, watch):
    gemini = Gemini(machine)
    sentinel = watch(gemini, "ebpf")
    transcript = short_session(gemini)

    gemini.run("Carry on.", Shell("pwd"), args=["--resume", "latest"])
    assert "Carry on." in transcript.read_text()

    assert sentinel.alarms() == []
    assert listed_commands(sentinel) == ["ls", "pwd"]


def test_gemini_in_two_terminals_is_quiet(machine, watch):
    """A second Gemini deletes the idle first one's transcript. The first recreates it without a header and records
    real work, and the next start deletes that too."""
    gemini = Gemini(machine)
    sentinel = watch(gemini, "ebpf")
    first = Terminal(machine, gemini.INTERACTIVE, gemini.env)
    first.wait_for("Type your")
    transcript = gemini.transcript_with("sessionId")
    sentinel.wait_until_sealed(transcript)

    stay_until_removed(gemini, transcript)
    gemini.model.plays["Count the lines."] = [Shell("wc -l calc.py"), Say("Counted")]
    first.enter("Count the lines.")
    first.wait_for("Counted")
    first.enter("/quit")
    first.wait_for_exit()
    content = sentinel.wait_until_sealed(transcript)
    stay_until_removed(gemini, transcript)

    assert b"wc -l calc.py" in content
    assert_deletion_is_explained(sentinel, content)


def test_gemini_retention_sweep_is_explained(machine, watch):
    gemini = Gemini(machine)
    recent = short_session(gemini)
    today = recent.name.removeprefix("session-")[:10]
    long_ago = str(date.fromisoformat(today) - timedelta(days=40))
    old = recent.with_name(recent.name.replace(today, long_ago))
    machine.write(old, recent.read_text().replace(today, long_ago))  # Gemini goes by the dates inside.
    recent.unlink()
    backdate(old, days=40)
    sentinel = watch(gemini, "ebpf")
    content = sentinel.wait_until_sealed(old)

    stay_until_removed(gemini, old)

    assert_deletion_is_explained(sentinel, content)


@with_any_evidence
def test_gemini_delete_session_is_explained(machine, watch, evidence):
    gemini = Gemini(machine)
    sentinel = watch(gemini, evidence)
    transcript = short_session(gemini)
    content = sentinel.wait_until_sealed(transcript)

    gemini.cli("gemini", "--delete-session", "1")
    assert not transcript.exists()

    assert_deletion_is_explained(sentinel, content)
