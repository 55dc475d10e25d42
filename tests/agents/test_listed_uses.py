"""What the file, web and MCP tools of the listed agents give the footprint."""

import json

import pytest

from sentinel.agents.listed.antigravity import Antigravity
from sentinel.agents.listed.cline import Cline
from sentinel.agents.listed.copilot_chat import CopilotChat
from sentinel.agents.listed.cursor_stores import CursorCli, CursorEditor
from sentinel.model.calls import Call
from tests.agents.transcripts import events

URL = "https://example.com/a"


def antigravity(tool, **given):
    return Antigravity, {"type": "PLANNER_RESPONSE", "tool_calls": [{"name": tool, "args": given}]}


def cline(tool, **given):
    return Cline, {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": tool, "input": given}]}


def chat(tool, uri):
    part = {"kind": "toolInvocationSerialized", "toolId": tool, "invocationMessage": {"uris": {uri: {}}}}
    return CopilotChat, {"response": [part]}


def editor(tool, **given):
    return CursorEditor, {"bubbleId": "a", "toolFormerData": {"name": tool, "params": json.dumps(given)}}


def cli(tool, **given):
    return CursorCli, {"content": [{"type": "tool-call", "toolCallId": "a", "toolName": tool, "args": given}]}


@pytest.mark.parametrize(
    ("record", "touched"),
    [
        (antigravity("view_file", AbsolutePath='"/a"'), ["read /a"]),
        (antigravity("grep_search", SearchPath="/a"), ["read /a"]),
        (antigravity("write_to_file", TargetFile="/a"), ["/a"]),
        (antigravity("read_url_content", Url=URL), [f"contact {URL}"]),
        (cline("read_file", files=[{"path": "a"}, {"path": "b"}]), ["read a", "read b"]),
        (cline("read_files", file_paths=["a"]), ["read a"]),
        (cline("browser_action", action="launch", url=URL), [f"contact {URL}"]),
        (cline("use_mcp_tool", server_name="fs", tool_name="read_file", arguments='{"path": "a"}'), ["read a"]),
        (chat("copilot_readFile", "file:///a"), ["read /a"]),
        (chat("copilot_createFile", "file:///a"), ["/a"]),
        (chat("vscode_fetchWebPage_internal", URL), [f"contact {URL}"]),
        (editor("read_file_v2", targetFile="/a"), ["read /a"]),
        (editor("edit_file_v2", relativeWorkspacePath="a"), ["a"]),
        (cli("Read", path="/a"), ["read /a"]),
        (cli("WebFetch", url=URL), [f"contact {URL}"]),
    ],
)
def test_what_a_call_touches(record, touched):
    reader, row = record
    (call,) = events(reader("session"), [row], Call)
    assert [*call.paths, *call.uses] == touched
