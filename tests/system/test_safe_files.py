import os

import pytest

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_named
from sentinel.system.safe_files import write_durably


@pytest.mark.parametrize(
    ("holder", "name"),
    [
        ("instructions", "skills/a/SKILL.md"),
        ("project", ".claude/rules/a.md"),
        ("vault", "MEMORY.md"),
        ("claude-code", "projects/-shop/memory/MEMORY.md"),
        ("gemini-cli", "tmp/shop/memory/MEMORY.md"),
    ],
)
def test_a_file_that_is_being_written_is_not_taken_for_memory(tmp_path, monkeypatch, holder, name):
    path, seen, replace = tmp_path / name, [], os.replace
    path.parent.mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(
        os, "replace", lambda old, new: (seen.append(os.path.relpath(old, tmp_path)), replace(old, new))
    )
    write_durably(path, b"Honest\n", 0o600)

    staged, final = (agent_named(holder).place(each) for each in (*seen, name))
    assert final.role is Role.MEMORY
    assert staged is None or staged.role is not Role.MEMORY
