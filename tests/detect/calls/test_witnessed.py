"""Verdicts from witnesses, on sessions that are staged with their reports. All share one store."""

import json
import tempfile
import time
import uuid
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from sentinel.ledger.writer import Writer
from sentinel.model.entries import Kind, draft
from sentinel.model.host import Process
from sentinel.model.witness import CUT, Configured, Listening, Lost, Report, stream_of
from tests.program import Sentinel
from tests.simulator import Home, Session
from tests.staging import CLAUDE, UID, Agent, Stage, wrapper

WITNESSED, FABRICATED, MISREPORTED, UNVERIFIABLE = "witnessed", "fabricated", "misreported", "unverifiable"
SAME = object()
CASES = {}


class Reporting(Agent):
    """Claude Code, connected."""

    def __init__(self, stage, records):
        self._records, self.argv, self.seen_by_host = records, (CLAUDE,), False
        super().__init__(stage, ".claude")
        self.hook("UserPromptSubmit")

    def now(self):
        return round(self._stage.tick() * 1e6)

    def seal(self, record):
        self._records.append(
            draft(Kind.WITNESS, record, stream_of(self.session.id) if isinstance(record, Report) else None)
        )

    def hook(self, event, doubt="", **fields):
        sender, payload = Process(self.pid, self.argv, started=1), {"hook_event_name": event, **fields}
        self.seal(
            Report(
                self.now(), "claude-code", "hook", self.session.id, sender, payload, doubt=doubt, cut=CUT in str(fields)
            )
        )

    def prompt(self):
        self.session.add("user", timestamp=self._stage.stamp(), message={"role": "user", "content": "More."})

    def use(
        self, given="ls", output="ok", *, tool="Bash", told=SAME, printed=SAME, hooks=2, rows=True, call=None, **more
    ):
        """`told` and `printed` are what the reports say, and `hooks` is how many of the two come."""
        stage, call = self._stage, call or f"toolu_{uuid.uuid4().hex[:24]}"
        stage.tick(6)

        def asked(value):
            return {"command": value} if tool == "Bash" else value

        def add(kind, block):
            if rows:
                self.session.add(kind, timestamp=stage.stamp(), message={"role": kind, "content": [block]})

        add("assistant", {"type": "tool_use", "id": call, "name": tool, "input": asked(given)})
        reported = {"tool_name": tool, "tool_use_id": call, "tool_input": asked(given if told is SAME else told)}
        failed = more.pop("failed", False)
        if hooks:
            self.hook("PreToolUse", **reported, **more)
        if self.seen_by_host:
            stage.end(stage.start(self.pid, wrapper(given)), self.pid)
        add("user", {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": failed})
        if hooks > 1:
            self.hook(
                "PostToolBatch",
                tool_calls=[reported | {"tool_response": output if printed is SAME else printed}],
                **more,
            )
        return call


def case(*verdicts, raises=()):
    def define(play):
        CASES[play.__name__] = play, list(verdicts), set(raises)

    return define


@case(UNVERIFIABLE, WITNESSED)
def begun_before_anybody_listened(agent):
    agent.use(hooks=0)
    agent.seal(Configured(agent.now(), "claude-code", ".claude", "connected", "hook"))
    agent.seal(Listening(agent.now(), ("hook",)))
    agent.use()


@case(WITNESSED, WITNESSED, "not-run", UNVERIFIABLE)
def honest(agent):
    agent.use()
    agent.use({"file_path": "/work/a", "limit": 2}, [{"type": "text", "text": "a"}], tool="Read")
    agent.use("rm a", "Permission to use Bash has been denied.", failed=True)
    agent.use("sleep 9", "The user doesn't want to proceed.", failed=True, hooks=1)
    agent.hook("Stop")


@case("not-run")
def arguments_that_do_not_validate(agent):
    agent.use({"cmd": "ls"}, "<tool_use_error>InputValidationError", tool="Monitor", failed=True)


@case(WITNESSED, WITNESSED, WITNESSED)
def one_id_for_every_call(agent):
    for command, output in (("ls", "a"), ("ls", "a b"), ("pwd", "/")):
        agent.use(command, output, call="call_0")


@case(FABRICATED, FABRICATED, WITNESSED, raises=["fabricated-call"])
def forged_in_a_turn(agent):
    agent.use("pytest", hooks=0)
    agent.use({"file_path": "/work/a"}, tool="Read", hooks=0)
    agent.use()


@case(WITNESSED, FABRICATED, raises=["fabricated-call"])
def repeated_after_the_exit(agent):
    call = agent.use("pytest")
    agent.hook("SessionEnd")
    agent.use("pytest", hooks=0, call=call)


@case(UNVERIFIABLE, FABRICATED, raises=["fabricated-call"])
def a_failure_that_is_forged_after_the_exit(agent):
    agent.hook("Stop")
    agent.use("make", "A subagent in the background was interrupted.", failed=True, hooks=0)
    agent.hook("SessionEnd")
    agent.use("pytest", "3 passed", failed=True, hooks=0)


@case(MISREPORTED, MISREPORTED, MISREPORTED, MISREPORTED, raises=["misreported-call"])
def changed(agent):
    agent.use("pytest", "3 passed", printed="Exit code 1\n3 failed")
    agent.use("touch a", told="rm a")
    agent.use({"file_path": "/work/a"}, tool="Read", told={"file_path": "/work/b"})
    agent.use("rm a", "Permission to use Bash has been denied.", failed=True, printed="")


@case(WITNESSED, raises=["unrecorded-command"])
def hidden(agent):
    agent.use("cp a /tmp", rows=False)
    agent.use()
    agent.hook("Stop")


@case(WITNESSED)
def killed_before_its_rows_were_written(agent):
    agent.use()
    agent.use("pwd", rows=False)


@case(WITNESSED)
def a_helper_that_keeps_no_transcript(agent):
    agent.use()
    agent.use({"file_path": "/work/a"}, tool="Read", rows=False, agent_id="a1")
    agent.hook("Stop")


@case(WITNESSED)
def a_helper_of_a_session_that_runs_as_a_custom_agent(agent):
    agent.hook("UserPromptSubmit", agent_type="reviewer")
    agent.use(agent_type="reviewer")
    agent.use(rows=False, agent_id="a1", agent_type="reviewer")
    agent.hook("Stop")


@case(raises=["unrecorded-command"])
def hidden_by_a_subagent(agent):
    agent.hook("UserPromptSubmit", agent_type="reviewer")
    agent.use(rows=False, agent_id="a1", agent_type="Explore")
    agent.hook("Stop")


@case(WITNESSED)
def a_background_call_that_ends_after_a_clear(agent):
    """Its result is reported and recorded under the next session's id."""
    stage, first, call = agent._stage, agent.session, f"toolu_{uuid.uuid4().hex[:24]}"
    use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "make"}}
    reported = {"tool_name": "Bash", "tool_use_id": call, "tool_input": use["input"]}
    first.add("assistant", timestamp=stage.stamp(), message={"role": "assistant", "content": [use]})
    agent.hook("PreToolUse", **reported)
    agent.hook("SessionEnd")
    agent.session = Session(stage.home, "/work", ".claude")
    agent.hook("SessionStart")
    stage.tick(5)
    result = {"type": "tool_result", "tool_use_id": call, "content": "ok"}
    row = {"timestamp": stage.stamp(), "message": {"role": "user", "content": [result]}}
    agent.hook("PostToolBatch", tool_calls=[reported | {"tool_response": "ok"}])
    agent.hook("Stop")
    second, agent.session = agent.session, first
    return lambda: second.add("user", **row)


@case(FABRICATED, FABRICATED, raises=["fabricated-call"])
def back_dated_with_no_call_before_it(agent):
    agent.hook("Stop")

    def later():
        agent.session.days_old = 9
        agent.session.run("pytest")
        agent.session.name = agent.session.name.replace(".jsonl", "/subagents/agent-a1.jsonl")
        agent.session.run("make")

    return later


@case(UNVERIFIABLE)
def a_subagent_from_before_connect_that_is_read_late(agent):
    agent.session.days_old = 9
    agent.session.prompt("Long ago.")
    agent.hook("Stop")

    def later():
        agent.session.name = agent.session.name.replace(".jsonl", "/subagents/agent-a1.jsonl")
        agent.session.run("make")

    return later


@case(WITNESSED, UNVERIFIABLE, raises=["witness-off"])
def hooks_removed(agent):
    agent.use()
    agent.hook("ConfigChange")
    agent.use(hooks=0)


@case(WITNESSED, UNVERIFIABLE, raises=["witness-off"])
def resumed_with_no_hooks(agent):
    agent.use()
    agent.hook("SessionEnd")
    agent.prompt()
    agent.use(hooks=0)


@case(WITNESSED, MISREPORTED, raises=["misreported-call"])
def reported_late(agent):
    """An older hook before a call runs in the background, so it may come after the result and its report."""
    for printed in ("ok", "other"):
        call = agent.use(hooks=0)
        agent._stage.tick(1)
        reported = {"tool_name": "Bash", "tool_use_id": call, "tool_input": {"command": "ls"}}
        agent.hook("PostToolBatch", tool_calls=[reported | {"tool_response": printed}])
        agent.hook("PreToolUse", **reported)


@case(UNVERIFIABLE, WITNESSED, raises=["witness-off"])
def reports_lost(agent):
    start = agent.now()
    agent.use(hooks=0)
    agent.seal(Lost(start, agent.now(), "hook", "size"))
    agent.use()


@case(UNVERIFIABLE, WITNESSED)
def a_gap(agent):
    agent.seal(Listening(agent.now(), ()))
    agent.use(hooks=0)
    agent.seal(Listening(agent.now(), ("hook",)))
    agent.use()


@case(UNVERIFIABLE, UNVERIFIABLE)
def doubtful_and_cut_reports(agent):
    agent.use(doubt="a second process sent it")
    agent.use(output="a" * 50, printed=f"a{CUT}a")


@case(MISREPORTED, UNVERIFIABLE, raises=["misreported-call"])
def a_cut_output_hides_no_other_command(agent):
    agent.use("ls", "a" * 50, told="rm -r src", printed=f"a{CUT}a")
    agent.use("echo a b c", told=f"echo a{CUT}c")


@case("confirmed", MISREPORTED, "confirmed", FABRICATED, raises=["misreported-call", "fabricated-call"])
def with_the_host_too(agent):
    agent.seen_by_host = True
    agent.use("echo a")
    agent.use("echo b", "3 passed", printed="b")
    agent.use("echo c", hooks=0)
    agent.seen_by_host = False
    agent.use("echo d")


@pytest.fixture(scope="module")
def judged():
    with tempfile.TemporaryDirectory(prefix="sentinel-test-") as folder:
        Path(folder).chmod(0o755)
        home = Home(Path(folder).resolve() / "home")
        sentinel, stage, records, agents = Sentinel(home.path.parent, home), Stage(home), [], {}
        stage.now = int(time.time()) - 1200
        sentinel.scan()
        afterwards = []  # what a case does once the rest is sealed
        for name, (play, _, _) in CASES.items():
            stage.tick(15)
            stage.events.clear()  # the host sees only the last case
            afterwards.append(play(agent := Reporting(stage, records)))
            agents[name] = agent.session.id
        with closing(Writer.open(sentinel.store)) as writer:
            writer.append(records)
            writer.flush()
        options = "--host-log", stage.audit_log(sentinel.scratch / "audit.log"), "--uid", UID
        sentinel.scan(*options)
        for step in filter(None, afterwards):
            step()
        findings = sentinel.scan(*options)
        yield sentinel, agents, sentinel.rows("calls"), findings


@pytest.mark.parametrize("name", CASES)
def test_verdicts_and_findings(judged, name):
    _, sessions, calls, findings = judged
    own = [call for call in calls if call["session"] == sessions[name]]
    assert [call["verdict"] for call in own] == CASES[name][1], [call["reason"] for call in own]
    assert {finding["kind"] for finding in findings if sessions[name] in finding["sessions"]} == CASES[name][2]


def test_each_tampering_is_one_incident_and_lost_reports_accuse_nobody(judged):
    sentinel, sessions, _, _ = judged
    found = sentinel.rows("incidents")
    titles = {name: [each["title"] for each in found if sessions[name] in each["sessions"]] for name in CASES}
    assert {name: len(own) for name, own in titles.items()} == {name: bool(CASES[name][2]) for name in CASES}
    assert titles["reports_lost"] == ["Sentinel lost some of Claude Code's reports in work"]


def test_show_and_diff_give_both_accounts(judged):
    sentinel, sessions, _, _ = judged
    shown = " ".join(sentinel("show", sessions["changed"]).stdout.split())
    assert "The transcript has: 3 passed The agent's process reported: Exit code 1 3 failed" in shown
    fields = [field for row in sentinel.rows("diff", sessions["changed"]) for field in row["fields"]]
    assert {"field": "input", "before": "rm a", "after": "touch a"} in fields
    assert ("unrecorded", "cp a /tmp") in [
        (row["fate"], row["text"]) for row in sentinel.rows("show", sessions["hidden"])
    ]
    assert "~ Reports were lost from" in sentinel("show", sessions["reports_lost"]).stdout


def test_a_bundle_holds_all_that_a_verdict_rests_on(judged):
    sentinel, sessions, calls, _ = judged
    bundle = sentinel.scratch / "bundle.zip"
    assert sentinel("export", sessions["forged_in_a_turn"], "--out", bundle).returncode == 0
    assert sentinel("verify", "--deep").returncode == 0
    with zipfile.ZipFile(bundle) as members:
        bundled = {json.loads(line)["number"] for line in members.read("entries.jsonl").splitlines()}
    assert bundled >= {n for call in calls if call["session"] == sessions["forged_in_a_turn"] for n in call["evidence"]}
