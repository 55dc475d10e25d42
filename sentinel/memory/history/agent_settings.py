"""Seals each version of the agents' settings, hooks and MCP servers, and names its author as for a memory file.

It runs in the worker and not in the mirror, since the credentials in these files must never reach the ledger.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from heapq import nlargest
from typing import Literal

import msgspec

from sentinel.agents import configuration
from sentinel.config.paths import ExcludedFolders, in_home, names_home
from sentinel.host.processes import read_owned
from sentinel.index.memory_versions import Version
from sentinel.index.round import Round
from sentinel.index.settings_versions import SealedSettings, SettingsVersions
from sentinel.ledger.reader import Reader
from sentinel.memory.history.authors import Authorship
from sentinel.memory.history.versions import bounded, is_ready
from sentinel.memory.records import VersionView
from sentinel.model.agent_settings import SettingsAuthors, SettingsVersion
from sentinel.model.clock import SECOND, rfc3339
from sentinel.model.entries import Kind, draft
from sentinel.model.erasure import MARK
from sentinel.model.files import Location
from sentinel.model.memory import Author
from sentinel.model.runs import Started
from sentinel.model.text import path_of, text_of
from sentinel.scope.excluded_projects import Belongs, Exclusions, locate
from sentinel.system import privacy

UNREADABLE = "(the file does not parse, is over 16 MiB or is not the user's, so what it holds is not known)"
_MAX_FILE = 16 << 20
_RECENT_PROJECTS = 32  # other projects are checked only when a worker starts
_SAVE_TIME = SECOND  # in which a file may be half written
_POLLED = 10 * SECOND  # a heartbeat may come between a change and the poll that finds it
_BATCH = 400
_PATH = re.compile(r"""(?:~|\$HOME)?/[^\s'"():;,*]+""")


class SettingsHistory:
    def __init__(self, ledger: Reader) -> None:
        self._sealed, self._store = SettingsVersions(ledger), ledger.store
        self._read: dict[str, tuple[tuple[int, ...], set[str] | None]] = {}  # by path, with the file's stamps
        self._projects: set[str] = set()  # those that have been looked at

    def __call__(self, round: Round) -> None:
        if not (started := round.record.started) or not round.record.versions.policy:
            return
        sealed = self._sealed.read(round.horizon.size)
        excluded = ExcludedFolders(tuple(map(path_of, started.excluded)))
        for location in self._locations(round, started):
            path = posixpath.join(path_of(started.home), path_of(location.path))
            if not excluded.holds(path) and (version := self._look(round, started, location, path)):
                round.drafts.append(draft(Kind.SETTINGS, version))
        ready = [each for each in sealed.by_entry.values() if not each.author and is_ready(round, each.sealed)]
        if ready:
            authorship = Authorship(round)
            authors = {each.entry: Author(each.entry, "unknown") for each in ready[:_BATCH]}
            for each in ready[:_BATCH]:
                before = _as_version(each.before, authors.get(each.before.entry)) if each.before else None
                after = _as_version(each.after) if each.after else None
                author = authorship.of(_as_version(each), before, after)
                authors[each.entry] = bounded(msgspec.structs.replace(author, queued=False))
            round.drafts.append(draft(Kind.SETTINGS, SettingsAuthors(tuple(authors.values()))))

    def _locations(self, round: Round, started: Started) -> list[Location]:
        projects = round.record.workplaces.projects()
        wanted = {*nlargest(_RECENT_PROJECTS, projects, key=projects.__getitem__), *(projects.keys() - self._projects)}
        self._projects |= wanted
        known = [each.version.location for each in self._sealed.latest.values()]
        found = configuration.files(path_of(started.home), started.bases, sorted(wanted))
        return list({each.path: each for each in (*found, *known)}.values())

    def _look(self, round: Round, started: Started, location: Location, path: str) -> SettingsVersion | None:
        last, old = self._sealed.latest.get(location.path), self._sealed.lines.get(location.path, set())
        was_there, now = last is not None and last.version.what != "deleted", round.horizon.time
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return SettingsVersion(location, now, "deleted", removed=tuple(sorted(old))) if was_there else None
        except (OSError, ValueError):
            return None  # nothing is known of it, and its agent cannot read it either
        if privacy.withholds(path):
            return None
        stamps = (status.st_ino, status.st_size, status.st_ctime_ns)
        if self._read.get(path, ((),))[0] != stamps:
            self._read[path] = stamps, _lines(path, status.st_size, started, round.shared(self._exclusions))
        lines, changed = self._read[path][1], max(status.st_ctime_ns, os.lstat(path).st_ctime_ns) // 1000
        if not lines and abs(now - changed) < _SAVE_TIME and not round.horizon.final:
            round.wait(now + _SAVE_TIME)
            return None
        lines = old | {UNREADABLE} if lines is None else _as_erased(lines, old)
        if lines == old and (was_there or not lines):
            return None
        what: Literal["found", "created", "changed"] = "changed" if was_there else "created"
        watched = max(round.record.versions.watched_since, round.record.workplaces.looked(round.horizon.size) - _POLLED)
        what = "found" if not last and changed < watched else what
        target = text_of(os.path.realpath(path)) if os.path.islink(path) else None
        return SettingsVersion(location, changed, what, tuple(sorted(lines - old)), tuple(sorted(old - lines)), target)

    def _exclusions(self, round: Round) -> Exclusions:
        started = round.record.started
        assert started
        excluded = ExcludedFolders(tuple(map(path_of, started.excluded)))
        exclusions = Exclusions(excluded, path_of(started.home), started.owner)
        if excluded and self._store:
            for folder in set(round.record.projects().values()):  # a worktree that was watched first stays so
                exclusions.excludes_start(path_of(folder))
            exclusions.worktrees.start(self._store, saves=False)
        return exclusions


def _lines(path: str, size: int, started: Started, exclusions: Exclusions) -> set[str] | None:
    from sentinel.memory.history.settings_lines import lines_of  # brings in the secret scanner

    home, excluded = path_of(started.home), exclusions.folders

    def names_excluded(path: str) -> bool:
        if file := locate(path, started.bases):
            return exclusions.of_file_or_folder(file) is Belongs.EXCLUDED
        path = in_home(path, home) if names_home(path) else path
        return excluded.holds(path) or exclusions.worktrees.would_exclude(path)

    def is_excluded(text: str) -> bool:
        """Whether text names an excluded project, as a key in a table of projects or a path in a hook can."""
        return bool(excluded) and any(map(names_excluded, (text, *_PATH.findall(text))))

    content = read_owned(path, started.owner, _MAX_FILE) if size <= _MAX_FILE else b""
    only = configuration.ONLY_KEYS.get(posixpath.basename(path), ())
    return lines_of(path, content, only, is_excluded) if content or not size else None


def _as_erased(lines: set[str], sealed: set[str]) -> set[str]:
    """Replaces each line that was partly erased by its erased form, so that the secret is not sealed again."""
    for erased in (line for line in sealed if MARK in line):
        start, end = erased.partition(MARK)[0], erased.rpartition(MARK)[2]
        if same := {line for line in lines - sealed if line.startswith(start) and line.endswith(end)}:
            lines = lines - same | {erased}
    return lines


def _as_version(sealed: SealedSettings, author: Author | None = None) -> Version:
    own = sealed.version
    return Version(
        entry=sealed.entry,
        file=-1,
        location=own.location,
        generation=0,
        size=0,
        deleted=own.what == "deleted",
        sealed=sealed.sealed,
        time=own.time,
        modified=own.time,
        first=sealed.before is None,
        target=own.target,
        author=author or sealed.author,
    )


def log(ledger: Reader, path: str | None, session: str | None) -> Iterator[VersionView]:
    """Yields the settings' versions, newest first. `path` is a file or folder, as the ledger names it."""
    for sealed in reversed(SettingsVersions(ledger).read().by_entry.values()):
        version, author = sealed.version, sealed.author or Author(sealed.entry, "unknown")
        if (not path or f"{version.location.path}/".startswith(f"{path}/")) and session in (None, author.session):
            changes = sorted(
                [*((line, "-") for line in version.removed), *((line, "+") for line in version.added)], key=_by_key
            )
            yield VersionView(
                id=sealed.entry,
                path=version.location.path,
                time=rfc3339(version.time),
                what=version.what,
                bytes=0,
                added=len(version.added),
                removed=len(version.removed),
                **{name: getattr(author, name) for name in ("who", "agent", "session", "call", "program", "inferred")},
                review=None,
                digest="",
                target=version.target,
                diff="".join(f"{sign}{line}\n" for line, sign in changes),
            )


def _by_key(change: tuple[str, str]) -> str:
    return change[0].partition(" = ")[0]
