import json

import pytest

from sentinel.agents.base import Place, Role
from sentinel.agents.codex import Codex
from sentinel.model.calls import Call, Mention, SessionNamed, UnknownShape
from sentinel.model.clock import DAY
from tests.agents.transcripts import LATER, STAMP, TIME, events, explain, line, outcomes

CODEX = Codex()
THREAD = "0a1b2c3d-0000-7000-8000-000000000001"
OTHER = "0a1b2c3d-0000-7000-8000-000000000002"
LEAF = f"rollout-2026-03-01T10-00-00-{THREAD}"
NAME = f"sessions/2026/03/01/{LEAF}.jsonl"


def row(kind, /, stamp=STAMP, **payload):
    return {"timestamp": stamp, "type": kind, "payload": payload}


def meta(**more):
    return row("session_meta", id=THREAD, cwd="/work", cli_version="0.9", **more)


def call(identity, tool="exec_command", stamp=STAMP, **arguments):
    return row(
        "response_item", stamp, type="function_call", call_id=identity, name=tool, arguments=json.dumps(arguments)
    )


def output(identity, text):
    return row("response_item", type="function_call_output", call_id=identity, output=text)


def execution(identity, command, **fields):
    item = {"type": "CommandExecution", "id": identity, "command": ["/bin/bash", "-lc", command], **fields}
    return row("event_msg", LATER, type="item_completed", item=item)


def message(role, text):
    return row("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def numbered(rows):
    return [{**each, "ordinal": number} for number, each in enumerate(rows)]


SESSION = [meta(), message("user", "List them."), call("c1", cmd="ls"), output("c1", "Exit code: 0\nOutput:\na")]


@pytest.mark.parametrize(
    "name", [NAME, f"{NAME}.zst", f"archived_sessions/{LEAF}.jsonl", f"sessions/2026/03/02/{LEAF}_{OTHER}.jsonl"]
)
def test_a_thread_keeps_its_id_when_archived_compressed_or_reverted(name):
    assert CODEX.place(name) == Place(Role.TRANSCRIPT, THREAD)


def test_temporary_files_are_not_sealed():
    assert CODEX.place(f"sessions/2026/03/01/.{LEAF}.jsonl.paginated.tmp") is None


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Chunk ID: 1\nProcess exited with code 2\nOutput:\nProcess exited with code 0", ("ran", (2,))),
        ("Exit code: 127\nWall time: 0 seconds\nOutput:\n", ("ran", (127,))),
        ('{"output": "", "metadata": {"exit_code": 1}}', ("ran", (1,))),
        ("Process running with session ID 7\nOutput:\nExit code: 3", ("ran", ())),
        ('exec_command failed: CreateProcess { message: "Rejected" }', ("not-run", ())),
        ("aborted", ("unknown", ())),
    ],
)
def test_outcome_is_read_from_the_header_and_not_from_what_the_command_printed(text, outcome):
    assert outcomes(CODEX, [call("c1", cmd="make"), output("c1", text)]) == [("make", *outcome)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_background_command_is_one_call_with_its_final_status(order):
    ends = [output("c1", "Process running with session ID 7\nOutput:\n"), execution("c1", "make", exit_code=3)]
    assert outcomes(CODEX, [call("c1", "shell_command", command="make"), *ends[::order]]) == [("make", "ran", (3,))]


@pytest.mark.parametrize("status", ["declined", "failed"])
def test_an_execution_with_no_process_did_not_run(status):
    assert outcomes(CODEX, [execution("c1", "rm x", status=status)]) == [("rm x", "not-run", ())]


def test_a_command_that_a_script_computes_comes_from_its_execution_record():
    script = row("response_item", type="custom_tool_call", call_id="c1", name="exec", input="tools.exec_command(x)")
    claim = row("response_item", type="custom_tool_call_output", call_id="c1", output="Process exited with code 0")
    rows = [script, execution("exec-1", "ls", exit_code=2, cwd="file:///my%20work"), claim]

    assert outcomes(CODEX, rows) == [("exec", "ran", ()), ("ls", "ran", (2,))]
    assert events(CODEX, rows, Call)[1] == Call("exec-1", "exec_command", "ls", TIME, "/my work", retold=True)


def test_the_oldest_format_has_no_envelope():
    local = {"type": "local_shell_call", "call_id": "c2", "action": {"command": ["rg", "a b"]}}
    rows = [{"id": THREAD, "timestamp": STAMP}, {"record_type": "state"}]
    rows += [call("c1", "shell", command=["bash", "-lc", "ls"])["payload"], local]

    assert events(CODEX, rows) == [
        SessionNamed(THREAD),
        Call("c1", "shell", "ls", TIME, record="#1"),
        Call("c2", "local_shell", "rg 'a b'", TIME, record="#2"),
    ]


def test_a_subagent_copies_its_parents_header_and_calls():
    parent = row("session_meta", id=OTHER)
    rows = numbered([meta(subagent_history_start_ordinal=3), parent, call("c1", cmd="ls"), call("c2", cmd="pwd")])

    assert events(CODEX, rows, SessionNamed) == [SessionNamed(THREAD)]
    assert [each.copied for each in events(CODEX, rows, Call)] == [True, False]


def test_an_old_fork_copies_calls_as_it_starts():
    rows = [meta(forked_from_id=OTHER), call("c1", cmd="ls"), call("c2", stamp=LATER, cmd="pwd")]
    assert [each.copied for each in events(CODEX, rows, Call)] == [True, False]


def test_a_typed_command_counts_once():
    text = "<user_shell_command>\n<command>\nls\n</command>\n<result>\nExit code: 2\n</result>\n</user_shell_command>"
    rows = [execution("u1", "ls", source="user_shell", exit_code=2), message("user", text)]

    assert outcomes(CODEX, rows) == [("ls", "ran", (2,))]
    assert events(CODEX, rows, Call)[0].typed


def test_history_mentions_threads():
    assert events(CODEX, [{"session_id": THREAD, "ts": TIME // 10**6, "text": "hi"}]) == [Mention(THREAD, TIME)]


def test_a_new_shape_of_call_is_reported_and_a_web_search_is_not():
    rows = [meta(), row("response_item", type="web_search_call"), row("response_item", type="terminal_call")]
    assert events(CODEX, rows, UnknownShape) == [UnknownShape("0.9")]


def test_a_call_and_its_output_are_described_apart():
    assert CODEX.describe(SESSION[2]) == ("function_call c1", "function_call")
    assert CODEX.describe(SESSION[3])[0] == "function_call_output c1"


def test_delete_command_explains_only_the_thread_that_it_names_and_its_subagents():
    command = [f"codex -c a=b delete --force {OTHER}"]

    assert "codex delete" in explain(CODEX, NAME, SESSION, commands=[f"node /bin/codex delete {THREAD}"])
    assert "codex delete" in explain(CODEX, NAME, [meta(parent_thread_id=OTHER)], commands=command)
    assert explain(CODEX, NAME, SESSION, commands=command) is None
    assert explain(CODEX, NAME, SESSION, commands=[f"codex exec delete {THREAD}"]) is None


def test_age_explains_nothing():
    assert explain(CODEX, NAME, SESSION, age=400 * DAY, commands=["codex"]) is None


def test_only_an_interactive_run_deletes_a_thread():
    assert "own interface" in explain(CODEX, NAME, SESSION, by_agent=True, commands=["codex"])
    assert explain(CODEX, NAME, SESSION, by_agent=True, commands=["codex exec hi"]) is None


REPLY = row("event_msg", type="item_completed", item={"type": "AgentMessage", "content": [{"text": "Done."}]})
UNMIGRATED = [
    *SESSION,
    row("response_item", type="ghost_snapshot"),
    row("event_msg", type="agent_message", message="Done."),
]


def test_migration_is_explained_by_equal_content():
    assert "migration" in explain(CODEX, NAME, UNMIGRATED, numbered([*SESSION, REPLY]))


@pytest.mark.parametrize(
    "migrated",
    [
        SESSION,
        [*SESSION[:2], REPLY],
        [*SESSION[:3], output("c1", "Exit code: 0\nOutput:\nb"), REPLY],
        [SESSION[0], message("user", "Delete them."), *SESSION[2:], REPLY],
        [*SESSION[:2], call("c1", cmd="pwd"), SESSION[3], REPLY],
    ],
    ids=["reply dropped", "call dropped", "output changed", "prompt changed", "command changed"],
)
def test_a_migration_that_differs_is_not_explained(migrated):
    command = ["codex migrate-rollouts --apply"]
    assert explain(CODEX, NAME, UNMIGRATED, numbered(migrated), by_agent=True, commands=command) is None


def test_history_may_lose_only_its_oldest_prompts_and_only_past_its_limit():
    prompts = [{"session_id": THREAD, "ts": 1, "text": str(number)} for number in range(10)]
    limit = (len(line(prompts[0])) + 1) * 9
    running = {"commands": ["codex"], "files": {"config.toml": b"[history]\nmax_bytes = %d" % limit}}

    assert "max_bytes" in explain(CODEX, "history.jsonl", prompts, prompts[3:], **running)
    assert explain(CODEX, "history.jsonl", prompts, prompts[8:], **running) is None
    assert explain(CODEX, "history.jsonl", prompts, prompts[:7], **running) is None
    assert explain(CODEX, "history.jsonl", prompts, prompts[3:], commands=["codex"]) is None
