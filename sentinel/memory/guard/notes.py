"""Mass deletion of a vault's notes."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sentinel.memory.entries import Entry, Survivors
from sentinel.memory.guard.commit import Commit, Refusal, is_trash, prefix
from sentinel.memory.guard.repository import Change

_FEWEST = 3  # fewer deletions are never a mass deletion, however small the vault
_MOVED_PERCENT = 25  # the most that a note may lose on its way to another file; notes share their template's lines
_MANY = 200  # past this, a note whose pairs of words are mostly nowhere else is not compared line by line
_EXAMPLES = 3


def lost_notes(commit: Commit) -> Iterator[Refusal]:
    name = commit.settings.file
    vaults = {"/".join(path.split("/")[: -1 - name.count("/")]) for path in commit.before if commit.is_memory(path)}
    for marker in (f"/{commit.settings.daily.strip('/')}/", "/.obsidian/"):
        vaults |= {f"/{path}".partition(marker)[0][1:] for path in commit.before if marker in f"/{path}"}
    for vault in sorted(vaults):
        if refusal := _judge(commit, vault):
            yield refusal


def _judge(commit: Commit, vault: str) -> Refusal | None:
    changes = [change for change in commit.changes if change.old and _is_note(commit, vault, change.path)]
    suspects = [*(change for change in changes if not change.new), *_overwritten(commit, changes)]
    if not (now := _lost(commit, vault, suspects, commit.changes)):
        return None
    label, settings = prefix(vault) or "./", commit.settings
    earlier: set[str] = set()
    for past in commit.earlier(label):
        gone = [each for each in past if not each.new and each.path not in commit.before]
        earlier |= _lost(commit, vault, [each for each in gone if _is_note(commit, vault, each.path)], past)
    notes = {path for path in commit.before if _is_note(commit, vault, path)}
    dailies = {path for path in notes | earlier if commit.is_in(path, vault, settings.daily)}
    for noun, group in (("notes", notes | earlier), ("daily notes", dailies)):
        for before in (set(), earlier & group):
            lost, total = (now & group) | before, len((notes & group) | before)
            most = len(lost) >= _FEWEST and 100 * len(lost) > settings.max_loss_percent * total
            if now & group and (most or len(now) > settings.max_deleted_notes):
                message = f"{len(lost):,} of {total:,} {noun} deleted ({round(100 * len(lost) / total)}%)"
                span = " over several commits" if before else ""
                return Refusal(label, message + span, tuple(sorted(lost)[:_EXAMPLES]))
    return None


def _is_note(commit: Commit, vault: str, path: str) -> bool:
    """Files in the inbox are not notes, since it is there to be emptied."""
    return (
        path.startswith(prefix(vault))
        and path.lower().endswith(".md")
        and "/." not in f"/{path.removeprefix(prefix(vault))}"
        and not (is_trash(path) or commit.is_guarded(path) or commit.is_in(path, vault, commit.settings.inbox))
    )


def _overwritten(commit: Commit, changes: Sequence[Change]) -> Iterator[Change]:
    """Yields the changes that may destroy a note: cut to under a quarter, made binary, or given the same text."""
    copies = Counter(change.new for change in changes)
    for change in changes:
        if change.new:
            text = commit.text(change.new)
            if copies[change.new] > 1 or "\0" in text or 4 * len(text) < len(commit.text(change.old)):
                yield change


def _lost(commit: Commit, vault: str, suspects: Sequence[Change], changes: Sequence[Change]) -> set[str]:
    """A note is not lost if its text is in an archive, or was moved to a note that the same commit wrote.

    Text that a file already had, as the memory file has a daily note's facts, does not count as moved. Nor do the
    lines of a template, which a new note has too.
    """
    written = [each for each in changes if each.new and each.path.lower().endswith(".md") and not is_trash(each.path)]
    blobs = {each.new for each in written}
    renamed = Counter(posixpath.basename(each.path) for each in written if not each.old)
    if not (missing := [each for each in suspects if each.old not in blobs]):
        return set()
    archives = {commit.after[path] for path in commit.archives(vault, commit.after)}
    blobs |= archives
    arrived = Survivors([*_gained(commit, written, changes), *(x for blob in archives for x in commit.entries(blob))])
    survivors = Survivors([entry for blob in sorted(filter(None, blobs)) for entry in commit.entries(blob)])
    lost, pairs = set(), {pair for blob in blobs for pair in _pairs(commit.text(blob))}
    for change in missing if len(missing) > _MANY else ():
        if len((own := _pairs(commit.text(change.old))) & pairs) < len(own) / 4:
            lost.add(change.path)
    compared = [change for change in missing if change.path not in lost]
    holders = Counter(key for change in compared for key in {entry.key for entry in commit.entries(change.old)})
    for change in compared:
        loss = survivors.loss_of(old := commit.entries(change.old))
        limit = commit.settings.max_loss_percent if renamed[posixpath.basename(change.path)] else _MOVED_PERCENT
        unmoved = arrived.loss_of([entry for entry in old if holders[entry.key] == 1] or old)
        if 100 * len(loss.lost) > limit * loss.total or 0 < unmoved.total == len(unmoved.lost):
            lost.add(change.path)
    return lost


def _gained(commit: Commit, written: Sequence[Change], changes: Sequence[Change]) -> Iterator[Entry]:
    guarded = {entry.key for each in changes if commit.is_guarded(each.path) for entry in commit.entries(each.old)}
    for change in written:
        had = guarded if commit.is_guarded(change.path) else {entry.key for entry in commit.entries(change.old)}
        yield from (entry for entry in commit.entries(change.new) if entry.key not in had)


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(text.split()))
