"""Names the author of each new version of a memory file and looks for losses, once
the transcripts and the host have had time to record the write.
"""

from dataclasses import replace

import msgspec

from sentinel.config.memory import MemorySettings
from sentinel.index.memory_versions import MAX_READ, Version, Versions
from sentinel.index.round import Round
from sentinel.memory.history import losses
from sentinel.memory.history.authors import Authorship
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.entries import Kind, draft
from sentinel.model.memory import Author, Authors

_BATCH = 400
_WAIT = 2 * SECOND
_SAVE_TIME = SECOND  # a save in place empties the file first, and some editors remove it


def rule(round: Round, settings: MemorySettings, is_gone: losses.IsGone) -> None:
    losses.reconsider(round, is_gone)
    versions = round.record.versions
    ready = []
    for version in versions.select("ruled IS NULL ORDER BY v.entry LIMIT ?", _BATCH):
        if not is_ready(round, version.sealed):
            break
        ready.append(version)
    if not ready:
        return
    authorship, authors = Authorship(round), {}
    previous: dict[int, Version | None] = {}
    for version in ready:
        before = previous[version.file] if version.file in previous else versions.before(version)
        if _is_passing(versions, version, before):
            authors[version.entry], previous[version.file] = Author(version.entry, "passing"), before
            continue
        author = authorship.of(version, before, versions.after(version))
        is_new = (version.time if version.first else version.sealed) >= versions.watched_since
        is_new = is_new or (version.first and (author.program is not None or versions.was_seen_to_appear(version)))
        queued = (
            is_new and (author.queued or author.agent is not None) and not losses.went_with_project(version, is_gone)
        )
        authors[version.entry] = author = msgspec.structs.replace(author, queued=queued)
        previous[version.file] = replace(version, author=author)
    changed = [each for each in ready if authors[each.entry].who != "passing" and each.sealed >= versions.watched_since]
    losses.find(round, settings, is_gone, changed, authors)
    round.drafts.append(draft(Kind.MEMORY, Authors(tuple(map(bounded, authors.values())))))


def is_ready(round: Round, sealed: int) -> bool:
    """Whether it is late enough to name the author of a version sealed then. If not, it schedules a later round."""
    horizon = round.horizon
    age = horizon.time - sealed
    if not horizon.final and 0 <= age < (_WAIT if horizon.complete else MINUTE):
        round.wait(sealed + (_WAIT if age < _WAIT else MINUTE))
        return False
    return True


def _is_passing(versions: Versions, version: Version, before: Version | None) -> bool:
    """Whether the version changed nothing, or is the empty moment in the middle of a save."""
    alike = before and (before.size, before.deleted) == (version.size, version.deleted) and version.size <= MAX_READ
    if alike and versions.content(before) == versions.content(version):
        return True
    after = versions.after(version) if not version.size else None
    return after is not None and after.sealed - version.sealed < _SAVE_TIME


def bounded(author: Author) -> Author:
    """Truncates an author's ids, which the agent chooses, so that a batch of authors fits one ledger entry."""
    cut = {name: getattr(author, name)[:128] for name in ("session", "call") if getattr(author, name)}
    return msgspec.structs.replace(author, **cut)
