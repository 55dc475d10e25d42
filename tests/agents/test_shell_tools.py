import json

import pytest

from sentinel.agents import tools
from sentinel.agents.registry import AGENTS
from sentinel.model.calls import Call
from tests.agents.test_codex import CODEX, call, execution, row
from tests.agents.transcripts import STAMP, events, jsonl, outcomes

RECORDS = {
    "claude-code": lambda tool, given: {
        "type": "assistant",
        "message": {"content": [{"type": "tool_use", "id": "c", "name": tool, "input": given}]},
    },
    "codex": lambda tool, given: call("c", tool, **given),
    "gemini-cli": lambda tool, given: {
        "id": "m",
        "type": "gemini",
        "toolCalls": [{"id": "c", "name": tool, "args": given}],
    },
    "copilot-cli": lambda tool, given: {
        "type": "tool.execution_start",
        "data": {"toolCallId": "c", "toolName": tool, "arguments": json.dumps(given)},
    },
    "qwen-code": lambda tool, given: {
        "message": {"parts": [{"functionCall": {"id": "c", "name": tool, "args": given}}]}
    },
    "pi": lambda tool, given: {
        "message": {"role": "assistant", "content": [{"type": "toolCall", "id": "c", "name": tool, "arguments": given}]}
    },
    "cursor": lambda tool, given: {"message": {"content": [{"type": "tool_use", "name": tool, "input": given}]}},
}


@pytest.mark.parametrize(
    ("agent", "tool", "given", "unmatchable"),
    [
        ("claude-code", "Monitor", {"command": "ls"}, None),
        ("claude-code", "PowerShell", {"command": "ls"}, tools.OTHER_SHELL),
        ("claude-code", "mcp__workspace__bash", {"command": "ls"}, tools.OTHER_SHELL),
        ("codex", "exec_command", {"cmd": "ls", "shell": "/bin/zsh"}, None),
        ("codex", "exec_command", {"cmd": "ls", "shell": "/usr/bin/fish"}, tools.OTHER_SHELL),
        ("codex", "shell", {"command": ["C:\\bin\\pwsh.exe", "-NoProfile", "-Command", "ls"]}, tools.OTHER_SHELL),
        ("codex", "write_stdin", {"session_id": 1, "chars": "ls"}, tools.INPUT),
        ("gemini-cli", "shell", {"command": "ls"}, tools.OTHER_SHELL),
        ("copilot-cli", "powershell", {"command": "ls"}, tools.OTHER_SHELL),
        ("copilot-cli", "write_bash", {"input": "ls"}, tools.INPUT),
        ("qwen-code", "monitor", {"command": "ls"}, None),
        ("pi", "powershell", {"command": "ls"}, tools.OTHER_SHELL),
        ("cursor", "run_terminal_command_v2", {"command": "ls"}, tools.OTHER_SHELL),
        ("cursor", "WriteShellStdin", {"chars": "ls"}, tools.INPUT),
    ],
)
def test_every_shell_tool_gives_its_command(agent, tool, given, unmatchable):
    (found,) = events(AGENTS[agent], [RECORDS[agent](tool, given)], Call)
    assert (found.command, found.unmatchable) == ("ls", unmatchable)


def test_waiting_for_output_and_an_editors_command_are_no_commands():
    rows = [call("a", "write_stdin", chars=""), call("b", "str_replace_editor", command="view")]
    assert [each.command for each in events(CODEX, rows, Call)] == [None, None]


def test_codex_in_a_users_powershell_cannot_be_matched():
    context = [{"type": "input_text", "text": "<environment_context>\n<shell>pwsh</shell>\n</environment_context>"}]
    rows = [row("response_item", type="message", role="user", content=context), call("c", "exec_command", cmd="ls")]
    assert [each.unmatchable for each in events(CODEX, rows, Call)] == [tools.OTHER_SHELL]


def script(code):
    asked = row("response_item", type="custom_tool_call", call_id="c1", name="exec", input=code)
    return asked, row("response_item", type="custom_tool_call_output", call_id="c1", output="Done")


def test_a_command_that_a_script_spells_out_is_listed_without_an_execution_record():
    asked, answer = script(
        "tools.exec_command({cmd: 'ls'});"
        r"""tools.exec_command({"workdir": "/", "cmd": "echo \"\u00e9\"\ntouch ~/x"});"""
        "tools.exec_command({cmd: 'wc ' + name}); tools.exec_command({cmd: `head ${name}`})"
    )
    assert outcomes(CODEX, [asked, execution("exec-1", "ls", exit_code=0), answer]) == [
        ("exec", "ran", ()),
        ("ls", "ran", (0,)),
        ('echo "é"\ntouch ~/x', "unknown", ()),
    ]


def test_an_execution_record_that_comes_late_completes_that_call(sentinel, home):
    name = ".codex/sessions/rollout-1.jsonl"
    home.write(name, jsonl([{"id": "s", "timestamp": STAMP}, *script("tools.exec_command({cmd: 'make'})")]))
    sentinel.scan()
    before = sentinel.rows("calls", "--kind", "shell")
    home.append(name, jsonl([execution("exec-1", "make", exit_code=0)]))
    sentinel.scan()

    assert [(each["command"], each["reason"]) for each in before] == [("make", tools.SCRIPTED)]
    assert [each["reason"] for each in sentinel.rows("calls", "--kind", "shell")] == [
        "no host evidence covers this time"
    ]
