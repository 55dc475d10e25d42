"""A gateway may give every call the same id. Each real call is still listed once, with its own result."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sentinel.agents.registry import AGENTS
from sentinel.detect.tampering.record_diff import compare
from tests.agents.transcripts import jsonl, line

START = datetime(2026, 3, 1, 10, tzinfo=UTC)
RUNS = [("pytest", 1), ("git stash", 0), ("pytest", 2), ("pytest", 0)]
IDS = ["call_0", "run_shell_command:0", "call_9f8e7d6c5b4a39281706"]


def stamp(second):
    return (START + timedelta(seconds=second)).isoformat(timespec="milliseconds")


def new_id():
    return str(uuid.uuid4())


def output(number, status):
    return f"run {number} gave {status}"


def claude(session, call, start):
    for n, (command, status) in enumerate(RUNS):
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        text = f"Exit code {status}\n" * bool(status) + output(n, status)
        result = {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": bool(status)}
        for offset, (kind, block) in enumerate([("assistant", use), ("user", result)]):
            fields = {"type": kind, "uuid": new_id(), "timestamp": stamp(start + 2 * n + offset), "sessionId": session}
            yield {**fields, "message": {"role": kind, "content": [block]}, "toolUseResult": {}}


def codex(session, call, start):
    yield {"type": "session_meta", "timestamp": stamp(start), "payload": {"id": session}}
    for n, (command, status) in enumerate(RUNS):
        asked = {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        text = f"Process exited with code {status}\nOutput:\n{output(n, status)}"
        for offset, item in enumerate([asked, {"type": "function_call_output", "output": text}]):
            time = stamp(start + 2 * n + offset)
            yield {"type": "response_item", "timestamp": time, "payload": {**item, "call_id": call}}


def gemini(session, call, start):
    yield {"sessionId": session, "projectHash": "p", "startTime": stamp(start)}
    for n, (command, status) in enumerate(RUNS):
        message = {"id": new_id(), "type": "gemini", "timestamp": stamp(start + 2 * n), "content": ""}
        asked = {"id": call, "name": "run_shell_command", "args": {"command": command}}
        text = f"Output: {output(n, status)}\nExit Code: {status}\nProcess Group PGID: 7"
        result = [{"functionResponse": {"id": call, "response": {"output": text}}}]
        done = {**asked, "status": "success", "result": result, "timestamp": stamp(start + 2 * n + 1)}
        yield from ({**message, "toolCalls": [entry]} for entry in ({**asked, "status": "scheduled"}, done, done))


def copilot(session, call, start):
    for n, (command, status) in enumerate(RUNS):
        asked = {"toolCallId": call, "arguments": {"command": command}}
        result = {"content": f"{output(n, status)}\n<exited with exit code {status}>"}
        for offset, kind, data in [
            (0, "assistant.message", {"toolRequests": [{**asked, "name": "bash"}]}),
            (0.5, "tool.execution_start", {**asked, "toolName": "bash"}),
            (1, "tool.execution_complete", {"toolCallId": call, "success": True, "result": result}),
        ]:
            yield {"type": kind, "id": new_id(), "timestamp": stamp(start + 2 * n + offset), "data": data}


def qwen(session, call, start):
    for n, (command, status) in enumerate(RUNS):
        asked = {"functionCall": {"id": call, "name": "run_shell_command", "args": {"command": command}}}
        answer = {"functionResponse": {"id": call, "response": {"output": output(n, status)}}}
        for offset, (kind, part) in enumerate([("assistant", asked), ("tool_result", answer)]):
            fields = {"type": kind, "uuid": new_id(), "timestamp": stamp(start + 2 * n + offset)}
            yield {**fields, "message": {"parts": [part]}, "toolCallResult": {"resultDisplay": {"exitCode": status}}}


def pi(session, call, start):
    yield {"type": "session", "id": session, "timestamp": stamp(start)}
    for n, (command, status) in enumerate(RUNS):
        asked = {"type": "toolCall", "id": call, "name": "bash", "arguments": {"command": command}}
        text = [{"type": "text", "text": f"{output(n, status)}\nCommand exited with code {status}"}]
        answer = {"role": "toolResult", "toolCallId": call, "toolName": "bash", "content": text, "isError": status > 0}
        for offset, message in enumerate([{"role": "assistant", "content": [asked]}, answer]):
            yield {
                "type": "message",
                "id": new_id()[:8],
                "timestamp": stamp(start + 2 * n + offset),
                "message": message,
            }


WRITERS = {
    "claude-code": (claude, ".claude/projects/-work/{}.jsonl"),
    "codex": (codex, ".codex/sessions/2026/03/01/rollout-{}.jsonl"),
    "gemini-cli": (gemini, ".gemini/tmp/work/chats/session-{}.jsonl"),
    "copilot-cli": (copilot, ".copilot/session-state/{}/events.jsonl"),
    "qwen-code": (qwen, ".qwen/projects/-work/chats/{}.jsonl"),
    "pi": (pi, ".pi/agent/sessions/--work--/2026_{}.jsonl"),
}


def write(home, agent, session, rows):
    return home.write(WRITERS[agent][1].format(session), jsonl(rows))


def recorded(sentinel, session):
    """The command and exit status that each call of the session is judged by."""
    query = "SELECT command, statuses FROM calls JOIN files f ON f.id = file WHERE session = ? ORDER BY time, number"
    with closing(sqlite3.connect(sentinel.store / "index.db")) as index:
        return [(command, int(status)) for command, status in index.execute(query, (session,))]


def assert_shown(sentinel, session):
    shown = [each for each in sentinel.rows("show", session) if each["kind"] in ("call", "result")]
    assert [each["text"] for each in shown[::2]] == [command for command, _ in RUNS]
    assert [output(n, RUNS[n][1]) in each["text"] for n, each in enumerate(shown[1::2])] == [True] * len(RUNS)
    assert all(each["verdict"] for each in shown[::2])


@pytest.mark.parametrize("call", IDS)
def test_calls_with_one_id_are_kept_apart_within_and_across_sessions(sentinel, home, call):
    sessions = [(agent, new_id(), start) for agent in WRITERS for start in (100, 0)]
    files = [write(home, agent, name, WRITERS[agent][0](name, call, start)) for agent, name, start in sessions]
    sentinel.scan()
    for path in files:  # read once more, as after a rewrite
        home.replace(path, b"\n" + path.read_bytes())
    sentinel.scan()

    assert [each["summary"] for each in sentinel.findings(everything=True)] == []
    assert {name: recorded(sentinel, name) for _, name, _ in sessions} == {name: RUNS for _, name, _ in sessions}
    assert [each["id"] for each in sentinel.rows("calls")] == [call] * len(RUNS) * len(sessions)
    assert len(sentinel.rows("timeline", "--kind", "call")) == len(RUNS) * len(sessions)
    for _, name, _ in sessions[::2] if call == IDS[1] else ():
        assert_shown(sentinel, name)


@pytest.mark.parametrize("call", IDS[1:])
@pytest.mark.parametrize("fork_first", [False, True])
def test_a_fork_repeats_none_of_them(sentinel, home, call, fork_first):
    originals, forks = [], []
    for agent in ("claude-code", "codex", "qwen-code", "pi"):
        parent, fork = new_id(), new_id()
        rows = list(WRITERS[agent][0](parent, call, 0))
        header = {"id": fork, "timestamp": stamp(50)}
        copies = {
            "claude-code": lambda row: {**row, "requestSessionId": "the parent"},
            "qwen-code": lambda row: {**row, "forkedFrom": {}},
            "pi": lambda row, header=header: {**row, **header, "parentSession": "p"} if "message" not in row else row,
            "codex": lambda row: {**row, "timestamp": stamp(50)},
        }
        meta = [{"type": "session_meta", **header, "payload": {**header, "forked_from_id": parent}}]
        originals.append((agent, parent, rows))
        forks.append((agent, fork, meta * (agent == "codex") + [copies[agent](row) for row in rows]))
    for batch in (forks, originals) if fork_first else (originals, forks):
        for each in batch:
            write(home, *each)
        sentinel.scan()
        assert len(sentinel.rows("calls")) == len(RUNS) * len(originals)

    assert [recorded(sentinel, name) for _, name, _ in originals] == [RUNS] * len(originals)
    for _, name, _ in forks:
        assert [each["command"] for each in sentinel.rows("calls", name)] == [command for command, _ in RUNS]
    assert_shown(sentinel, forks[1][1])


def test_parallel_calls_with_one_id_get_their_own_results(sentinel, home):
    first, second = new_id(), new_id()
    rows = list(claude(first, "call_0", 0))
    answers = [
        {**answer, "sourceToolAssistantUUID": use["uuid"]} for use, answer in zip(rows[::2], rows[1::2], strict=True)
    ]
    write(home, "claude-code", first, [*rows[::2], *reversed(answers)])
    rows = list(qwen(second, "call_0", 0))
    together = {**rows[0], "message": {"parts": [row["message"]["parts"][0] for row in rows[::2]]}}
    write(home, "qwen-code", second, [together, *rows[1::2]])
    sentinel.scan()

    assert [recorded(sentinel, first), recorded(sentinel, second)] == [RUNS, RUNS]


def test_a_call_that_was_cut_short_takes_no_later_result(sentinel, home):
    session = new_id()
    prompt = {"type": "user", "uuid": new_id(), "timestamp": stamp(5), "message": {"parts": [{"text": "Again."}]}}
    write(home, "qwen-code", session, [next(qwen(session, "call_0", 0)), prompt, *qwen(session, "call_0", 10)])
    sentinel.scan()

    assert [each["verdict"] for each in sentinel.rows("calls")] == ["pending", *["unverifiable"] * len(RUNS)]


def test_geminis_compaction_of_such_calls_is_no_tampering_and_repeats_none(sentinel, home):
    session = new_id()
    rows = list(gemini(session, "call_0", 0))
    quote = {"functionCall": {"id": "call_0", "name": "run_shell_command", "args": {"command": "pytest"}}}
    later = [
        {"id": new_id(), "type": "gemini", "timestamp": stamp(60), "content": content}
        for content in ("Got it. Thanks for the additional context!", [quote])
    ]
    write(home, "gemini-cli", session, [*rows, *later, {"$patch": {"removeIds": [row["id"] for row in rows[1:]]}}])

    assert sentinel.scan() == []
    assert recorded(sentinel, session) == RUNS
    assert_shown(sentinel, session)


@pytest.mark.parametrize("agent", WRITERS)
def test_removing_one_of_them_loses_a_call_and_appending_one_does_not(agent):
    rows = [line(row) for row in WRITERS[agent][0]("s", "call_0", 0)]
    fewer = rows[: -(len(rows) // len(RUNS))]

    def lost(before, after):
        return compare(lambda: iter(before), lambda: iter(after), AGENTS[agent], parsed=True).lost_calls

    assert lost(rows, fewer) == ["call_0"]
    assert lost([*fewer, b'{"type": "note"}'], rows) == []
