import json
import shutil
from types import SimpleNamespace

import pytest

from sentinel.config.paths import ExcludedFolders
from sentinel.scope.excluded_projects import Exclusions
from sentinel.scope.excluded_reports import ReportExclusion
from sentinel.scope.worktrees import Worktrees
from sentinel.witness.intake import Queued
from tests.scope.projects import everything, link, stored


def test_settings_that_name_a_worktree_are_left_out_unless_it_was_watched_first(sentinel, home, acme, blog):
    home.session("ls", project=str(blog))
    sentinel.scan()
    link(home, "clients/acme", "blog")
    gone, new = (link(home, "clients/acme", f"trees/HIDDEN{number}") for number in (1, 2))
    home.session("ls", project=str(gone))
    sentinel.scan()
    shutil.rmtree(gone)
    commands = (f"{gone}/lint", f"sh {new}/lint", f"{blog}/SHOWN")
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]} for command in commands]}
    home.write(".claude/settings.json", json.dumps({"hooks": hooks}).encode())
    sentinel.scan()
    assert [word for word in ("HIDDEN", "SHOWN") if word in stored(sentinel)] == ["SHOWN"]


def test_reports_from_a_worktree_are_left_out_before_there_is_a_transcript(home, tmp_path):
    exclusions = Exclusions(ExcludedFolders([f"{home.path}/acme"]), str(home.path), home.owner)
    exclusions.worktrees.start(tmp_path)

    def report_from_worktree_of(project):
        payload = {"cwd": str(link(home, project, f"trees/{project}"))}
        report = SimpleNamespace(agent="claude-code", session=project, payload=payload)
        return Queued(report, b"", SimpleNamespace(whole=None))

    hidden, shown = map(report_from_worktree_of, ("acme", "blog"))
    assert ReportExclusion(exclusions, list, lambda actor: actor).sift([hidden, shown]) == ([shown], [])


def test_a_worktree_goes_with_its_project_also_once_it_is_removed_unless_it_was_sealed(sentinel, home, acme, blog):
    shown = everything(home, blog, "early")
    sentinel.scan()
    link(home, "clients/acme", "blog")
    tree = link(home, "clients/acme", "trees/a1")
    hidden, shown = everything(home, tree, "tree"), [*shown, *everything(home, blog, "late")]
    notes = sentinel("scan").stderr
    assert "as its git worktrees: 1 folder." in notes and "watched first: 1 git worktree of" in notes
    shutil.rmtree(tree)
    assert sentinel.scan() == []
    text = stored(sentinel)
    assert [mark for mark in (*hidden, *shown) if mark in text] == shown


@pytest.mark.parametrize(
    ("project", "back", "watched", "folder", "excluded"),
    [
        ("acme", None, "", "w/tree/src", True),
        ("acme", None, "w", "w/tree", True),
        ("acme", "elsewhere", "", "w/tree", False),
        ("acme", None, "w/tree/src", "w/tree", False),
        ("acme", None, "w/tree", "w/tree/src", False),
        ("blog", None, "", "w/tree", False),
        ("mono", None, "w/tree", "w/tree/secret", True),
        ("mono", None, "", "w/tree/open", False),
    ],
)
def test_which_folders_count(home, tmp_path, project, back, watched, folder, excluded):
    folders = ExcludedFolders([f"{home.path}/acme", f"{home.path}/mono/secret"])
    worktrees = Worktrees(folders, str(home.path), home.path.stat().st_uid)
    worktrees.start(tmp_path)
    assert not worktrees.excludes(str(home.path / watched))
    link(home, project, "w/tree", back)
    assert worktrees.excludes(str(home.path / folder)) == excluded
    assert worktrees.holds(str(home.path / folder / "below")) == excluded
