import json

import pytest

from sentinel.agents.tools import changed_paths

PATCH = "*** Begin Patch\n*** Delete File: a\n*** Update File: b \n*** Move to: c\n*** Add File: d\n+x\n*** End Patch\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("Write", {"file_path": "/a"}, "/a"),
        ("NotebookEdit", {"notebook_path": "/a"}, "/a"),
        ("replace", {"file_path": "a"}, "a"),
        ("edit", {"filePath": "a"}, "a"),
        ("create", json.dumps({"path": "a"}), "a"),
        ("Delete", {"path": "a"}, "a"),
        ("str_replace_editor", {"command": "insert", "path": "a"}, "a"),
        ("str_replace_editor", {"command": "view", "path": "a"}, ""),
        ("mcp__files__move_file", {"source": "a", "destination": "b"}, "a b"),
        ("mcp__wiki__create", {"path": "a"}, ""),
        ("apply_patch", PATCH, "a b c d"),
        ("apply_patch", json.dumps({"input": PATCH}), "a b c d"),
        ("patch", {"patchText": PATCH}, "a b c d"),
        ("Write", {"file_path": "notes.md", "content": PATCH}, "notes.md"),
        ("Read", {"file_path": "a"}, ""),
        ("Write", {"file_path": 7}, ""),
    ],
)
def test_the_files_that_a_call_changes(tool, arguments, paths):
    assert changed_paths(tool, arguments) == tuple(paths.split())
