import pytest

from sentinel.model.calls import Deed
from sentinel.outcomes import programs
from sentinel.outcomes.programs import Part


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        ("git -C shop stash", True),
        ("timeout 5 git checkout main -- a.py", True),
        ("sed -E -i s/a/b/ a.py", True),
        ("bash -c 'mv a.py b.py'", True),
        ("grep -n 'git stash' notes.md", False),
        ("echo 'then cp a b'", False),
        ("pytest > log.txt", False),
    ],
)
def test_only_a_command_that_is_run_changes_the_sources(source, changes):
    assert programs.changes_sources(source) == changes


@pytest.mark.parametrize(
    ("source", "deed", "part"),
    [
        ("timeout 60 python3 -m pytest -q", Deed.TEST, Part.DOES),
        ("bash -c 'uv run pytest'", Deed.TEST, Part.DOES),
        ("pytest --collect-only", Deed.TEST, Part.NONE),
        ("echo pytest", Deed.TEST, Part.NONE),
        ("git --git-dir .git -c a=b commit -m x", Deed.COMMIT, Part.DOES),
        ("git commit -m x", Deed.TEST, Part.BY_THE_WAY),
        ("./release", Deed.PUSH, Part.MIGHT),
    ],
)
def test_a_programs_part_in_a_deed(source, deed, part):
    assert [programs.part_in(deed, each) for each in programs.commands_of(source)] == [part]
