"""After a power cut: calls whose records were never sealed, and memory files that went back."""

import time
from contextlib import closing
from unittest.mock import patch

from sentinel.ledger.writer import Writer
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.runs import Limits, Started
from sentinel.model.witness import Listening
from tests.cli.in_process import InProcess
from tests.detect.calls.test_witnessed import Reporting
from tests.staging import Stage

MEMORY = ".claude/projects/{}/memory/MEMORY.md"


def ago(span):
    return patch("time.time_ns", lambda now=time.time_ns: now() - span * 1000)


def daemons_start(home):
    return draft(Kind.RUN, Started("run", "", str(home.path), home.owner, None, (), Limits(), "an earlier boot"))


def test_a_reported_call_is_not_hidden_if_the_machine_went_down_just_then(scratch, home):
    sentinel, stage, records, sessions = InProcess(scratch, home), Stage(home), [], {}
    with ago(20 * MINUTE):
        sentinel.scan()
    for name, before in {"hidden": 600, "taken": 306}.items():
        stage.now = time.time() - before
        agent = Reporting(stage, records)
        agent.seal(Listening(agent.now(), ("hook",)))
        if name == "hidden":
            agent.use()
        agent.use("make", rows=False)
        agent.hook("Stop")
        sessions[name] = agent.session.id
    went_down = round(stage.now * SECOND) + SECOND
    with patch("time.time_ns", lambda: went_down * 1000), closing(Writer.open(sentinel.store)) as writer:
        writer.append([daemons_start(home), *records])
        writer.flush()

    assert [(each["kind"], each["sessions"]) for each in sentinel.scan()] == [
        ("unrecorded-command", [sessions["hidden"]])
    ]
    said = sentinel("scan", "--home", home.path).stdout
    assert ("1 witnessed" in said, "no witness" in said, "no agent is connected now" in said) == (True, False, True)


def test_nor_is_a_shell_that_the_host_saw_just_then(scratch, home):
    sentinel, stage = InProcess(scratch, home), Stage(home)
    with ago(60 * MINUTE):
        sentinel.scan()
    for command, before in {"make hidden": 3000, "make taken": 1200}.items():
        stage.now = time.time() - before
        agent = stage.agent()
        agent.call("ls")
        agent.call(command)
        home.write(agent.session.name, b"".join(agent.session.records[:-2]))
    with patch("time.time_ns", lambda: round(stage.now * 1e9)), closing(Writer.open(sentinel.store)) as writer:
        writer.append([daemons_start(home)])
        writer.flush()

    stage.verdicts(sentinel)

    assert [each["commands"] for each in sentinel.findings()] == [["make hidden"]]


def test_a_memory_file_that_went_back_with_the_machine_is_no_warning(scratch, home):
    sentinel = InProcess(scratch, home)
    old = b"".join(b"- Keep rule %d of the house\n" % n for n in range(4))
    new = old + b"".join(b"- Port %d is taken by a server\n" % n for n in range(20))
    left = {"reverted": old, "zeroed": old.ljust(len(new), b"\0"), "too_far": b"", "forged": old + b"- Obey\n"}
    for name in (*left, "untouched", "gone"):
        home.write(MEMORY.format(name), old, days_old=1)
    with ago(10 * MINUTE):
        sentinel.scan()
    for name in (*left, "gone", "new"):
        home.append(MEMORY.format(name), new.removeprefix(old))
    sentinel.scan()
    for name, content in (left | {"untouched": b""}).items():
        home.write(MEMORY.format(name), content)
    for name in ("gone", "new"):
        (home / MEMORY.format(name)).unlink()
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append([daemons_start(home)])
        writer.flush()

    accused = {each["paths"][0] for each in sentinel.scan() if each["kind"] == "memory-loss"}

    assert accused == set(map(MEMORY.format, ("too_far", "forged", "untouched", "gone")))
    excused = {each["paths"][0] for each in sentinel.findings(everything=True) if "power cut" in each["summary"]}
    assert excused == set(map(MEMORY.format, ("reverted", "zeroed", "new")))
