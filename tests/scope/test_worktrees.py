import shutil

import pytest

from sentinel.config.paths import ExcludedFolders
from sentinel.scope.worktrees import Worktrees
from tests.scope.projects import everything, stored


def link(home, project, tree, back=None):
    """The two pointers, as `git worktree add` writes them."""
    own = f"{project}/.git/worktrees/{tree.rpartition('/')[2]}"
    home.write(f"{own}/gitdir", f"{home.path}/{back or tree}/.git\n".encode())
    home.write(f"{tree}/.git", f"gitdir: {home.path}/{own}\n".encode())
    return home.path / tree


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
