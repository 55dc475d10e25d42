"""Sealing, the check and the guard take the same files for instructions."""

import pytest

from sentinel.agents.instructions import IN_PROJECT, LOADED_BY, loader_of
from sentinel.config.memory import MemorySettings
from sentinel.memory.check.files import Files
from sentinel.memory.check.instructions import check_instructions
from sentinel.memory.check.targets import Finder
from tests.memory.guard.test_guard import clone  # noqa: F401
from tests.memory.test_entries import memory

ALWAYS_LOADED = [name for name in IN_PROJECT if loader_of(name)]
RULES = [".claude/rules/a.md", ".cursor/rules/a.mdc", ".github/instructions/a.instructions.md"]


def problems(folder, name, text, **agent_folders):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    (target,) = Finder(MemorySettings(), agent_folders=agent_folders).at(str(folder))
    assert target.files == (name,)
    return [each.message for each in check_instructions(Files(target.folder, None), target)]


def test_every_name_is_sealed_in_a_project():
    assert {name.rpartition("/")[2] for name in ALWAYS_LOADED} == set(LOADED_BY)


@pytest.mark.parametrize("name", [*ALWAYS_LOADED, *RULES])
def test_each_is_checked(tmp_path, name):
    (found,) = problems(tmp_path, name, "# Notes\n\nSee [the plan](plan.md).\n")
    assert "plan.md" in found


def test_qwens_imports_are_followed_in_its_own_folder_too(tmp_path):
    found = problems(tmp_path, "QWEN.md", "# Notes\n\n@./missing.md\n", **{str(tmp_path): "qwen-code"})
    assert found == ["dead import @./missing.md"]


@pytest.mark.parametrize("name", ALWAYS_LOADED)
def test_each_is_guarded(clone, name):  # noqa: F811
    clone.commit({name: memory()})
    assert [each.partition(":")[0] for each in clone.refusals({name: "# Notes\n"})] == [name]
