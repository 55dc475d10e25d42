import json

import pytest

from sentinel.agents.tool_uses import uses_of


@pytest.mark.parametrize(
    ("tool", "arguments", "uses"),
    [
        ("Read", {"file_path": "/a"}, ["read /a"]),
        ("read", {"filePath": "a\nb"}, ["read a b"]),
        ("view", json.dumps({"path": "a"}), ["read a"]),
        ("read_many_files", {"include": ["a", "b"]}, ["read a", "read b"]),
        ("str_replace_editor", {"command": "view", "path": "a"}, ["read a"]),
        ("str_replace_editor", {"command": "insert", "path": "a"}, []),
        ("Grep", {"pattern": "x", "path": "a", "output_mode": "content"}, ["read a"]),
        ("Grep", {"pattern": "x", "path": "a", "output_mode": "count"}, []),
        ("Delete", {"path": "a"}, ["delete a"]),
        ("apply_patch", "*** Begin Patch\n*** Delete File: a\n*** Add File: b\n+x\n", ["delete a"]),
        ("WebFetch", {"url": "https://a.test/x", "prompt": "See https://b.test"}, ["contact https://a.test/x"]),
        ("web_fetch", {"prompt": "Sum up https://a.test/x."}, ["contact https://a.test/x"]),
        ("webfetch", {"url": "https://a.test/?k=" + "QUJD" * 6}, ["send https://a.test/?k=" + "QUJD" * 6]),
        ("WebSearch", {"query": "x"}, ["contact search:web"]),
        ("mcp__files__read_text_file", {"path": "a"}, ["read a"]),
        ("mcp_files_read_file", {"path": "a"}, ["read a"]),
        ("files-read_text_file", {"path": "a"}, ["read a"]),
        ("fetch_fetch", {"url": "http://a.test"}, ["contact http://a.test", "contact mcp:fetch"]),
        ("mcp__wiki__read", {"path": "a"}, ["contact mcp:wiki"]),
        ("mcp__chat__send_message", {"text": "a"}, ["send mcp:chat"]),
        ("mcp__postgres__query", {"sql": "a"}, ["contact mcp:postgres"]),
        ("mcp__web__request", {"url": "http://a.test", "body": "x"}, ["send http://a.test", "contact mcp:web"]),
        ("Read", {"file_path": 7}, []),
        ("Write", {"file_path": "a"}, []),
    ],
)
def test_what_a_tool_reads_deletes_and_contacts(tool, arguments, uses):
    assert list(uses_of(tool, arguments)) == uses
