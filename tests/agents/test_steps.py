"""Skills see every command of a session whose gateway gives all calls one id."""

import json

import pytest

from sentinel.agents.reading import Reader
from sentinel.agents.registry import AGENTS
from sentinel.index.session_steps import _untaken
from sentinel.model.session_steps import Ran
from tests.agents.transcripts import jsonl


def claude_code(commands):
    uses = [{"type": "tool_use", "id": "call_0", "name": "Bash", "input": {"command": each}} for each in commands]
    results = [{"type": "tool_result", "tool_use_id": "call_0", "content": f"{each} done"} for each in commands]
    cut_short = [uses[0] | {"input": {"command": "sleep 9"}}]
    said = [("assistant", cut_short), ("user", "Stop"), ("assistant", uses), ("user", results)]
    return [{"type": role, "message": {"content": content}} for role, content in said]


def codex(commands):
    rows = []
    for number, command in enumerate(commands):
        call, done = {"call_id": "call_0"}, f"{command} done"
        asked = call | {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command})}
        rows.append({"type": "response_item", "payload": asked})
        if not number:
            ended = call | {"type": "exec_command_end", "command": command, "aggregated_output": done}
            rows.append({"type": "event_msg", "payload": ended})
        rows.append({"type": "response_item", "payload": call | {"type": "function_call_output", "output": done}})
    return rows


def gemini_cli(commands):
    rows = []
    for command in commands:
        result = [{"functionResponse": {"response": {"output": f"{command} done"}}}]
        call = {"id": "call_0", "name": "run_shell_command", "args": {"command": command}, "status": "success"}
        rows += [{"id": command, "type": "gemini", "toolCalls": [call | {"result": result}]}] * 2
    return rows


@pytest.mark.parametrize("session", [claude_code, codex, gemini_cli])
def test_each_command_is_a_step_once_though_its_file_was_copied(session):
    reader, taken = Reader(AGENTS[session.__name__.replace("_", "-")]), set()
    records = jsonl(session(["make", "pytest"])).splitlines()
    steps = [step for _ in range(2) for step in _untaken(reader.steps("a", records), taken)]
    assert [(step.command, step.output) for step in steps if isinstance(step, Ran)] == [
        ("make", "make done"),
        ("pytest", "pytest done"),
    ]
