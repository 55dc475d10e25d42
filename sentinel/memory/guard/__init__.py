"""Refuses a commit that loses memory."""

from sentinel.config.memory import MemorySettings
from sentinel.memory.guard import reasons
from sentinel.memory.guard.commit import Commit, Refusal
from sentinel.memory.guard.files import lost_entries
from sentinel.memory.guard.notes import lost_notes
from sentinel.memory.guard.repository import Repository
from sentinel.model.text import text_of

BASELINE = "sentinel.guardBaseline"


def baseline(repository: Repository) -> str | None:
    """The commit at which the guard was installed, or first ran. What went before is not held against anyone."""
    if name := repository.git("config", "--local", "--get", BASELINE, may_fail=True):
        return None if name == "root" else repository.commit(name)
    # In a repository that cannot be written, each commit is judged by itself.
    repository.git("config", "--local", BASELINE, repository.head or "root", may_fail=True)
    return repository.head


def judge(
    repository: Repository, settings: MemorySettings, index: str | None = None
) -> tuple[list[Refusal], list[Refusal]]:
    """The losses in what is staged: those with no reason, and those with one."""
    since = baseline(repository)
    if not repository.head:
        return [], []
    commit = Commit(repository, repository.staged(index), since, settings)
    found = [*lost_entries(commit)]
    if any(change.old and change.path.lower().endswith(".md") for change in commit.changes):
        found += lost_notes(commit)
    excused = reasons.excused(repository, commit.changes)
    refused = [each for each in found if text_of(each.file) not in excused]
    return refused, [each for each in found if each not in refused]
