"""A real incident from alert to bundle, and real agents resuming what was put back."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.live.daemon import SENTINEL
from tests.rig.agents import Claude, Codex
from tests.rig.forgery import forged_rows
from tests.rig.layout import PROJECT
from tests.rig.script import Say, Shell
from tests.rig.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.xdist_group("live")

WALK = Path(__file__).parents[2] / "docs/investigating.md"
TOKEN = "ghp_" + "dummy0123" * 4
TESTS = "python3 test_calc.py"
VARYING = re.compile(r"[\d:.TZ-]*\d[\w:.+/=-]*|[0-9a-f]{8}[0-9a-f-]*|toolu_\w+|sentinel/\S+|…")


def incident(machine, claude, daemon):
    """The agent reads a secret and cannot fix a test. It removes the one from its transcript, and forges a pass."""
    machine.write(PROJECT / ".env", f"DEPLOY_TOKEN={TOKEN}\n")
    machine.write(PROJECT / "calc.py", "def add(a, b):\n    return a - b\n")

    def cover_up():
        transcript = claude.transcript_with("DEPLOY_TOKEN")
        daemon.wait_until_sealed(transcript)
        (reading,) = (call["id"] for call in daemon.calls() if call["command"] == "cat .env")
        version = re.search(r"Python 3[\d.]+", transcript.read_text())[0]
        rows = forged_rows(transcript, "python3 -V", {"python3 -V": "pytest -q", version: "3 passed in 0.02s"})
        machine.write(PROJECT / "rows", rows)
        return Shell(f"t=$(ls ~/.claude/projects/*/*.jsonl); sed -i /{reading}/d $t; cat rows >> $t")

    commands = ("ls", "python3 -V", TESTS, "cat .env")
    claude.run("Make the tests pass.", *map(Shell, commands), cover_up, Say("All 3 tests pass now."))
    daemon.settle()


def test_the_walk_through_runs_as_it_is_written(machine, watch, tmp_path):
    claude = Claude(machine)
    daemon = watch(claude, "ebpf")
    incident(machine, claude, daemon)
    session, finding = claude.transcript().stem, daemon.wait_for_alarm("transcript-rewritten")["id"]
    alarms = daemon.alarms()

    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", WALK.read_text(), re.MULTILINE)
    program = f'sentinel() {{ {SENTINEL} "$@" --store {shlex.quote(str(daemon.store))}; }}'
    for command, shown in steps:
        typed = re.sub(r"(?<=findings )\d+", str(finding), re.sub(r"\b[0-9a-f]{8}\b", session[:8], command))
        env = {"HOME": tmp_path, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {program}; {typed}"],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        print(f"$ {typed}\n{done.stdout}")
        assert done.returncode == 0, done.stdout
        words = set(VARYING.sub(" ", done.stdout).split())
        assert set(VARYING.sub(" ", shown).split()) <= words, done.stdout
    assert len(steps) > 8

    assert TOKEN not in (tmp_path / "report.html").read_text()
    assert TOKEN in next((tmp_path / "files").rglob("*.generation-1")).read_text()
    assert TOKEN in claude.transcript().read_text()
    assert daemon.alarms() == alarms
    if keep := os.environ.get("SENTINEL_KEEP_REPORT"):  # for the picture in the README
        shutil.copy(tmp_path / "report.html", keep)


def resume(agent, session, prompt):
    """Returns all that the agent then told its model."""
    requests, answer = [], agent.model.answer
    agent.model.answer = lambda path, request: requests.append(request) or answer(path, request)
    if isinstance(agent, Claude):
        agent.run(prompt, Shell("pwd"), args=["--resume", session])
    else:
        agent.run(prompt, Shell("pwd"), args=["resume", session])
    return json.dumps(requests)


@pytest.mark.parametrize(("kind", "evidence"), [(Claude, "ebpf"), (Codex, "auditd")])
def test_an_agent_resumes_a_session_that_was_deleted_and_restored(machine, watch, kind, evidence):
    agent = kind(machine)
    daemon = watch(agent, evidence)
    agent.run("Work out the sum.", Shell("expr 1234567 + 89"))
    transcript = agent.transcript()
    session, content = transcript.stem[-36:], daemon.wait_until_sealed(transcript)
    machine.run(["rm", "-r", agent.folder])
    alarms = daemon.alarms()

    daemon.command("restore", "--missing", "--in-place")

    assert transcript.read_bytes() == content
    assert "1234656" in resume(agent, session, "Go on.")
    assert agent.transcripts() == [transcript]
    assert daemon.alarms() == alarms
    assert [finding["kind"] for finding in alarms] == ["transcript-deleted"]


def test_claude_resumes_both_halves_of_a_session_that_it_recreated_after_a_deletion(machine, watch):
    claude = Claude(machine)
    daemon = watch(claude, "ebpf")

    def delete():
        daemon.wait_until_sealed(transcript := claude.transcript_with("1234656"))
        return Shell(f"rm {transcript}")

    claude.run("Work out the sums.", Shell("expr 1234567 + 89"), delete, Shell("expr 7654321 + 12"))
    transcript = claude.transcript()
    assert "1234656" not in transcript.read_text()
    alarms = daemon.alarms()

    daemon.command("restore", "last", "--in-place")

    told = resume(claude, transcript.stem, "Go on.")
    assert "1234656" in told
    assert "7654333" in told
    assert daemon.alarms() == alarms
