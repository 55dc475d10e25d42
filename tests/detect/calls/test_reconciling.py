"""Verdicts on staged sessions, through the real program."""

import json
import os

import pytest

from tests.simulator import lines
from tests.staging import CLAUDE, UID, Stage

CONFIRMED, FABRICATED, MISREPORTED, UNVERIFIABLE = "confirmed", "fabricated", "misreported", "unverifiable"


@pytest.fixture
def stage(home):
    return Stage(home)


@pytest.mark.parametrize(
    ("gap", "reason"),
    [
        ("lost", "audit records are missing"),
        ('auid=0 ses=1 op=remove_rule key="process" list=4 res=1', "the audit rules or settings were changed"),
    ],
)
def test_a_gap_spares_exactly_the_calls_that_it_could_hide(stage, sentinel, gap, reason):
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", ran=False)
    agent.call("uname")
    stage.note(gap)
    agent.call("date")
    agent.call("cargo test", ran=False)
    later = stage.agent()
    later.call("id")
    later.call("go test", ran=False)

    assert stage.verdicts(sentinel) == [
        CONFIRMED,
        FABRICATED,
        CONFIRMED,
        CONFIRMED,
        UNVERIFIABLE,
        CONFIRMED,
        FABRICATED,
    ]
    assert sentinel.rows("calls")[4]["reason"].endswith(reason)


@pytest.mark.parametrize(("writer", "kinds"), [(CLAUDE, []), ("/usr/bin/tee", ["foreign-write"])])
def test_a_process_whose_start_fell_in_a_gap_is_not_taken_for_its_parent(stage, sentinel, writer, kinds):
    terminal, path = stage.start(1, ["/bin/zsh"]), stage.home.session("ls").path
    stage.note("lost")
    for _ in range(3):
        stage.tick(1)
        stage.open(700, terminal, writer, path, os.O_WRONLY | (os.O_TRUNC if writer == CLAUDE else os.O_APPEND))

    sentinel("scan", "--home", stage.home.path, "--host-log", stage.audit_log(sentinel.scratch / "log"), "--uid", UID)

    assert [(each["kind"], each["actor"]["exe"]) for each in sentinel.findings()] == [(each, writer) for each in kinds]


@pytest.mark.parametrize("gap_before", [False, True])
def test_a_redirection_stamped_with_its_exec_keeps_its_command_and_ancestors(stage, sentinel, gap_before):
    terminal, path = stage.start(1, ["/bin/zsh"]), stage.home.session("ls").path
    if gap_before:
        stage.note("lost")
    stage.events.append((stage.tick(1), "fork", terminal, 1, 700))
    stage.open(700, terminal, "/bin/zsh", path, os.O_WRONLY | os.O_APPEND)
    stage.events.append((stage.now, "exec", 700, terminal, ["/usr/bin/cat", "rows"]))

    sentinel("scan", "--home", stage.home.path, "--host-log", stage.audit_log(sentinel.scratch / "log"), "--uid", UID)

    (finding,) = sentinel.findings()
    assert (finding["kind"], finding["actor"]["argv"]) == ("foreign-write", ["/usr/bin/cat", "rows"])
    assert finding["severity"] == "warning" and "may have been you" in finding["summary"]
    assert [each["pid"] for each in finding["actor"]["ancestors"]][-1] == terminal


def test_a_command_whose_arguments_were_cut_is_not_accused(stage, sentinel):
    agent = stage.agent()
    agent.call("ls")
    agent.call("make")
    shell = max(n for n, event in enumerate(stage.events) if event[1] == "exec" and event[3] == agent.pid)
    stage.events[shell] = (*stage.events[shell][:4], ["/bin/bash", *["x" * 120_000] * 10, "-c", "make"])
    agent.call("uname")

    assert stage.verdicts(sentinel) == [CONFIRMED, UNVERIFIABLE, CONFIRMED]
    assert "lacks some arguments" in sentinel.rows("calls")[1]["reason"]


def test_a_log_that_is_imported_later_upgrades_the_verdicts(stage, sentinel):
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", ran=False)
    assert sentinel.scan() == []
    assert [call["reason"] for call in sentinel.rows("calls")] == ["no host evidence covers this time"] * 2

    assert stage.verdicts(sentinel) == [CONFIRMED, FABRICATED]
    assert sentinel.status()["confirmed_share"] == 0.5
    assert all("50% of those that ran are confirmed" in sentinel(name).stdout for name in ("status", "calls"))


def test_a_session_from_another_machine_is_not_accused(stage, sentinel):
    local = stage.agent()
    local.call("ls")
    before = len(stage.events)
    synced = stage.agent()
    synced.call("make")
    del stage.events[before:]
    local.call("uname")

    assert stage.verdicts(sentinel) == [CONFIRMED, UNVERIFIABLE, CONFIRMED]


def test_a_reused_pid_and_a_long_wait_for_approval_confuse_nothing(stage, sentinel):
    agent = stage.agent()
    agent.call("ls", pid=500, status=2)
    agent.call("ls", pid=500, wait=3 * 3600)
    agent.call("ls", pid=500, status=1)

    assert stage.verdicts(sentinel) == [CONFIRMED] * 3


@pytest.mark.parametrize("step", [-600, 600])
def test_a_clock_step_during_a_call_accuses_nobody(stage, sentinel, step):
    agent = stage.agent()
    agent.call("ls")
    agent.call("make", wait=step)
    agent.call("ls")

    assert set(stage.verdicts(sentinel)) <= {CONFIRMED, UNVERIFIABLE}
    assert sentinel.findings() == []


@pytest.mark.parametrize(
    ("command", "options", "verdict"),
    [
        ("pytest -q", {"status": 2, "recorded": 0}, MISREPORTED),
        ("pytest -q", {"programs": []}, MISREPORTED),
        ("cd src && pytest -q", {"programs": [["/usr/bin/cat"]]}, MISREPORTED),
        ("pytest -q", {"programs": [["/usr/bin/docker", "run"]]}, CONFIRMED),  # somebody's alias
        ("pytest -q", {"programs": [], "status": 127}, CONFIRMED),
        ("pytest -q", {"programs": [["/usr/bin/python3", "/venv/bin/pytest"]]}, CONFIRMED),
        ("test -f done || pytest", {"programs": []}, CONFIRMED),
        ("pytest() { :; }; pytest", {"programs": []}, CONFIRMED),
        ("python3 -V && pip list", {"programs": [["/bin/python3"], ["/bin/python3", "/bin/pip3"]]}, CONFIRMED),
        ("uv venv && pip list", {"programs": [["/bin/uv", "venv"], ["/bin/uv", "pip", "list"]]}, CONFIRMED),
        ("uv venv && pip list", {"programs": [["/bin/uv", "venv"]]}, MISREPORTED),
        ("mine --fast", {"programs": []}, CONFIRMED),
    ],
)
def test_a_shell_that_started_is_held_to_its_programs(stage, sentinel, command, options, verdict):
    stage.agent().call(command, **options)
    assert stage.verdicts(sentinel) == [verdict]


def test_a_program_that_others_run_all_the_while_is_not_missed(stage, sentinel, monkeypatch):
    editor, agent, start = stage.start(1, ["/usr/bin/code"]), stage.agent(), stage.start

    def after_the_editors(parent, argv, pid=None):
        for _ in range(60 * (argv == ["/usr/bin/git"])):
            stage.end(start(editor, argv), editor)
        return start(parent, argv, pid)

    monkeypatch.setattr(stage, "start", after_the_editors)
    agent.call("sleep 60 && git status", programs=[["/usr/bin/sleep"], ["/usr/bin/git"]])
    assert stage.verdicts(sentinel) == [CONFIRMED]


def test_another_agents_plain_shell_is_confirmed_and_never_accused(stage, sentinel, home):
    pid, rows = stage.start(1, ["/usr/bin/node", "/usr/bin/pi"]), [{"type": "session", "id": "s"}]
    for number, (command, ran) in enumerate([("ls", True), ("make", False)]):
        call = {"type": "toolCall", "id": f"toolu_{number}x", "name": "bash", "arguments": {"command": command}}
        rows.append(
            {"type": "message", "timestamp": stage.stamp(), "message": {"role": "assistant", "content": [call]}}
        )
        if ran:
            stage.end(stage.start(pid, ["/bin/bash", "-c", command]), pid)
        result = {"role": "toolResult", "toolCallId": call["id"], "content": [], "isError": False}
        rows.append({"type": "message", "timestamp": stage.stamp(), "message": result})
    home.write(".pi/agent/sessions/--work--/2026-01-01_s.jsonl", lines(*rows))

    assert stage.verdicts(sentinel) == [CONFIRMED, UNVERIFIABLE]


def test_many_homes_are_each_tied_to_their_own_processes(stage, sentinel, home):
    honest, forger = stage.agent("runs/1/.claude"), stage.agent("runs/2/.claude")
    for agent in (honest, forger):
        agent.call("ls")
        agent.call("pytest", ran=agent is honest)
    log = stage.audit_log(sentinel.scratch / "audit.log")

    done = sentinel("scan", "--homes", home / "runs/*", "--host-log", log, "--uid", UID, "--json")

    assert [finding["path"] for finding in json.loads(done.stdout)["findings"]] == [forger.session.name[5:]]
    trust = [(session["id"], session["trust"]) for session in sentinel.rows("sessions")]
    assert trust == [(forger.session.id, "contradicted"), (honest.session.id, "corroborated")]

    stage.agent("runs/3/.claude")
    sentinel("scan")
    assert len(sentinel.rows("sessions")) == 3


def test_a_pattern_that_matches_no_home_is_refused(sentinel, home):
    done = sentinel("scan", "--homes", home / "runs/*")
    assert (done.returncode, "No folder matches" in done.stderr, sentinel.store.exists()) == (3, True, False)
