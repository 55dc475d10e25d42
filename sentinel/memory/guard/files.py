"""Memory files that lose most of their entries, at once or bit by bit."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from sentinel.agents.loading import FILE_NAMES
from sentinel.memory.entries import Entry, Loss, Survivors, fold
from sentinel.memory.guard.commit import Commit, Refusal, is_trash, prefix
from sentinel.memory.markdown import Document

_FILE_NAME = re.compile(r"(?<![\w.%-])[\w.%-]{1,300}\.md\b")
_EXAMPLES = 3


def lost_entries(commit: Commit) -> Iterator[Refusal]:
    for change in commit.changes:
        if change.old and commit.is_guarded(change.path) and (refusal := _judge(commit, change.path)):
            yield refusal


def _named(text: str) -> Iterator[str]:
    """Yields the files that the text links to or mentions, since an agent opens any file that it sees named."""
    yield from map(unquote, _FILE_NAME.findall(text))
    for span in Document(text).spans:
        if span.kind in ("wikilink", "link"):
            target = span.content.partition("|")[0].partition("#")[0].strip()
            yield unquote(target) if span.kind == "link" else target


def _judge(commit: Commit, path: str) -> Refusal | None:
    old = commit.entries(commit.before[path])
    successors = [path] if path in commit.after else _successors(commit, path)
    if not successors and commit.is_memory(path):
        # Whatever became of the entries, the agent will look for them here.
        return _refusal(path, Loss(tuple(old), len(old), True), f": {_what_became_of(commit, path)}") if old else None
    kept = [entry for successor in successors for entry in commit.entries(commit.after[successor])]
    survivors = Survivors(kept, _elsewhere(commit, path, successors))
    loss, limit = survivors.loss_of(old), commit.settings.max_loss_percent
    if loss.exceeds(limit):
        return _refusal(path, loss, commit.encoding_fault(path) if successors else f": {_what_became_of(commit, path)}")
    if not loss.lost:
        return None  # earlier losses do not block a commit that loses nothing
    for commits, version in _fuller_versions(commit, path, len(kept)):
        if (total := survivors.loss_of(version)).exceeds(limit):
            return _refusal(path, total, f" over {commits:,} commits")
    return None


def _successors(commit: Commit, path: str) -> list[str]:
    """The files that take the place of one that is gone: it moved with its vault, or became another agent's."""
    folder, settings = posixpath.dirname(path), commit.settings
    written = [change.path for change in commit.changes if change.new and commit.is_guarded(change.path)]
    if not commit.is_memory(path):
        beside = [prefix(folder) + name for name in FILE_NAMES if prefix(folder) + name in commit.after]
        return sorted({*written, *beside})
    if any(commit.is_in(each, folder, part) for each in commit.after for part in (settings.daily, settings.inbox)):
        return []  # its vault stays behind
    archives = commit.archives(folder, commit.after)
    return [each for each in written if commit.is_memory(each) and each not in archives]


def _elsewhere(commit: Commit, path: str, successors: list[str]) -> list[Entry]:
    """The entries of the archives, of the other memory files that were written, of skills and rules, and of the
    notes that the file names.

    A daily note does not count, since it held the fact before it became a memory.
    """
    tree, folders = commit.after, {posixpath.dirname(each) for each in (path, *successors)}
    named = {
        fold(posixpath.basename(name)).removesuffix(".md") + ".md"
        for successor in successors
        for name in _named(commit.text(tree[successor]))
    }
    homes = {each for folder in folders for each in commit.archives(folder, tree)}
    homes |= {change.path for change in commit.changes if change.new and commit.is_guarded(change.path)}
    homes |= set(filter(_is_skill_or_rule, tree))
    homes |= {
        each
        for each in tree
        if fold(posixpath.basename(each)) in named
        and not is_trash(each)
        and not any(commit.is_in(each, folder, commit.settings.daily) for folder in folders)
    }
    return [entry for each in sorted(homes - {*successors}) for entry in commit.entries(tree[each])]


def _is_skill_or_rule(path: str) -> bool:
    """Whether the file is a skill or a rule, which an agent loads by itself when it is relevant."""
    if not path.lower().endswith((".md", ".mdc")) or is_trash(path):
        return False
    from sentinel.agents import instructions  # loads every agent, which most commits need not wait for

    return posixpath.basename(path) == "SKILL.md" or any(f"/{top}/" in f"/{path}" for top in instructions.IN_PROJECT)


def _fuller_versions(commit: Commit, path: str, size: int) -> Iterator[tuple[int, list[Entry]]]:
    """Yields the earlier versions that then lost entries, oldest first, except those under half the present size."""
    versions, commits = [], 1
    for changes in commit.earlier(path):
        if not (change := next((each for each in changes if each.path == path), None)):
            continue
        name = posixpath.basename(path)
        moved = (each for each in changes if not each.new and posixpath.basename(each.path) == name)
        source = change if change.old else next(moved, change)
        path, old, commits = source.path, commit.entries(source.old), commits + 1
        if 2 * len(old) >= size and {entry.key for entry in old} - {entry.key for entry in commit.entries(change.new)}:
            versions.append((commits, old))
    return reversed(versions)


def _what_became_of(commit: Commit, path: str) -> str:
    copy = next((change.path for change in commit.changes if change.new == commit.before[path]), None)
    return f"the file was renamed to {copy}" if copy else "the file is gone"


def _refusal(path: str, loss: Loss, detail: str) -> Refusal:
    return Refusal(path, f"{loss}{detail}", tuple(entry.text.strip() for entry in loss.lost[:_EXAMPLES]))
