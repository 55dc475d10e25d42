"""Seals each version of the agents' settings, hooks and MCP servers, and names its author as for a memory file.

That includes the machine's managed settings, and the scripts that hooks run.

It runs in the worker and not in the mirror, since the credentials in these files must never reach the ledger.
"""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from heapq import nlargest
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sentinel.agents import configuration
from sentinel.config.paths import ExcludedFolders, in_home, names_home
from sentinel.index.memory_versions import Version, Versions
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
from sentinel.model.memory import GLOBAL, PROJECT, Author
from sentinel.model.runs import Started
from sentinel.model.sensitive_paths import is_secret
from sentinel.model.text import path_of, text_of
from sentinel.scope.excluded_projects import Belongs, Exclusions, locate
from sentinel.system import privacy
from sentinel.system.safe_files import read_owned

UNREADABLE = "(the file does not parse, is over 16 MiB or is not the user's, so what it holds is not known)"
_MAX_FILE = 16 << 20
_RECENT_PROJECTS = 32  # other projects are checked only when a worker starts
_SAVE_TIME = SECOND  # in which a file may be half written
_POLLED = 10 * SECOND  # a heartbeat may come between a change and the poll that finds it
_BATCH = 400
_MAX_SCRIPTS = 64  # of one file of settings
_PATH = re.compile(r"""(?:~|\$HOME|\$\{HOME\})?/[^\s'"():;,*]+""")


class _File(NamedTuple):
    location: Location
    script: bool = False
    managed: bool = False  # it is a file of managed settings, or one of those names it


class _Content(NamedTuple):
    stamps: tuple[int, ...]
    lines: set[str] | None  # None if it cannot be read
    scripts: Sequence[str] = ()  # that its hooks run, as they are named there


class SettingsHistory:
    def __init__(self, ledger: Reader) -> None:
        self._sealed, self._store = SettingsVersions(ledger), ledger.store
        self._read: dict[str, _Content] = {}  # by path
        self._projects: set[str] = set()  # those that have been looked at

    def __call__(self, round: Round) -> None:
        if not (started := round.record.started) or not round.record.versions.policy:
            return
        sealed = self._sealed.read(round.horizon.size)
        excluded = ExcludedFolders(tuple(map(path_of, started.excluded)))
        for file in self._files(round, started):
            path = _path(started, file.location)
            if not excluded.holds(path) and (version := self._look(round, started, file, path)):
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

    def _files(self, round: Round, started: Started) -> Iterator[_File]:
        """Yields the settings, and then the scripts that they name, which are known once those have been looked at."""
        projects = round.record.workplaces.projects()
        wanted = {*nlargest(_RECENT_PROJECTS, projects, key=projects.__getitem__), *(projects.keys() - self._projects)}
        self._projects |= wanted
        sealed = [each.version for each in self._sealed.latest.values()]
        known = [each.location for each in sealed if not each.script]
        home, projects_now = path_of(started.home), sorted(wanted)
        is_here = started.mode != "scan" or os.path.realpath(Path.home()) == home  # else it may be a copied home
        found = configuration.files(home, started.bases, projects_now, managed=is_here)
        settings = {each.path: _File(each, managed=each.base in configuration.MANAGED) for each in (*found, *known)}
        yield from (file for file in settings.values() if is_here or not file.managed)
        # A script stays watched when its hook goes. One outside the home may have been named by managed settings.
        scripts = {
            each.location.path: _File(each.location, script=True, managed=each.location.path.startswith("/"))
            for each in sealed
            if each.script
        } | {
            location.path: _File(location, script=True, managed=file.managed)
            for file in sorted(settings.values(), key=lambda file: file.managed)
            if (content := self._read.get(_path(started, file.location)))
            for script in content.scripts
            for location in _places_of(script, file, projects_now, round.record.versions)
        }
        yield from (file for path, file in scripts.items() if path not in settings)

    def _look(self, round: Round, started: Started, file: _File, path: str) -> SettingsVersion | None:
        location = file.location
        last, old = self._sealed.latest.get(location.path), self._sealed.lines.get(location.path, set())
        was_there, now = last is not None and last.version.what != "deleted", round.horizon.time
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            self._read.pop(path, None)
            removed = tuple(sorted(old))
            return SettingsVersion(location, now, "deleted", (), removed, script=file.script) if was_there else None
        except (OSError, ValueError):
            return None  # nothing is known of it, and its agent cannot read it either
        if privacy.withholds(path):
            return None
        stamps = (status.st_ino, status.st_size, status.st_ctime_ns)
        if path not in self._read or self._read[path].stamps != stamps:
            self._read[path] = _Content(stamps, *_content(file, path, status, started, round.shared(self._exclusions)))
        lines, changed = self._read[path].lines, max(status.st_ctime_ns, os.lstat(path).st_ctime_ns) // 1000
        if file.script and lines is None and not was_there:
            return None  # such as a program of the system's
        if not lines and abs(now - changed) < _SAVE_TIME and not round.horizon.final:
            round.wait(now + _SAVE_TIME)
            return None
        lines = old | {UNREADABLE} if lines is None else _as_erased(lines, old)
        if lines == old and (was_there or not lines):
            return None
        what: Literal["found", "created", "changed"] = "changed" if was_there else "created"
        watched = max(round.record.versions.watched_since, round.record.workplaces.looked(round.horizon.size) - _POLLED)
        what = "found" if not last and changed < watched else what
        is_withheld = file.script and UNREADABLE in lines  # its link may lead into an excluded project
        target = text_of(os.path.realpath(path)) if os.path.islink(path) and not is_withheld else None
        added, removed = tuple(sorted(lines - old)), tuple(sorted(old - lines))
        return SettingsVersion(location, changed, what, added, removed, target, file.script)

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


def _path(started: Started, location: Location) -> str:
    return posixpath.join(path_of(started.home), path_of(location.path))


def _places_of(script: str, file: _File, projects: Sequence[str], versions: Versions) -> Iterator[Location]:
    """Yields where a hook's script may be. A hook that is set for all projects runs in the folder of each."""
    settings = file.location
    folders = [settings.base, *(projects if settings.agent == GLOBAL else ())]
    for folder in [""] if script.startswith(("/", "~/")) else folders:
        named = posixpath.normpath(posixpath.join(versions.home, folder, script.removeprefix("~/")))
        if local := versions.inside(named) if file.managed else versions.local(named):
            is_inside = folder and local.startswith(f"{folder}/")
            holder = settings.agent if folder == settings.base else PROJECT
            base, name = (folder, local[len(folder) + 1 :]) if is_inside else posixpath.split(local)
            yield Location(holder if is_inside else GLOBAL, base, name)


def _content(
    file: _File, path: str, status: os.stat_result, started: Started, exclusions: Exclusions
) -> tuple[set[str] | None, Sequence[str]]:
    """Returns a file's lines, and the scripts that it names. It reads nothing that the home's owner could not read."""
    from sentinel.memory.history import hook_scripts, settings_lines  # bring in the secret scanner and a parser

    home, real, is_excluded = path_of(started.home), os.path.realpath(path), _excluding(started, exclusions)
    if file.script and any(is_secret(each, home) or is_excluded(each) for each in (path, real)):
        return None, ()
    owner = 0 if file.managed and file.location.path.startswith("/") and _is_public(real) else started.owner
    content = read_owned(real, owner, _MAX_FILE) if status.st_size <= _MAX_FILE else b""
    if status.st_size and not content:
        return None, ()
    if file.script:
        is_systems = owner != started.owner and b"\0" in content  # it would make a version at each upgrade
        return None if is_systems else hook_scripts.script_lines(content, is_excluded), ()
    only = configuration.ONLY_KEYS.get(posixpath.basename(path), ())
    scripts = hook_scripts.scripts_in(path, content)[:_MAX_SCRIPTS] if not only else ()
    return settings_lines.lines_of(path, content, only, is_excluded), scripts


def _is_public(path: str) -> bool:
    """Whether anyone may read this file of root's, and only root can put another in its place before it is read.

    The isolated level's daemon can read more than the user.
    """
    try:
        folders, file = [each.lstat() for each in reversed(Path(path).parents)], os.lstat(path)
    except OSError:
        return False
    rights = stat.S_IXOTH | stat.S_IWGRP | stat.S_IWOTH
    is_fixed = all(each.st_uid == 0 and each.st_mode & rights == stat.S_IXOTH for each in folders)
    return is_fixed and file.st_uid == 0 and stat.S_ISREG(file.st_mode) and bool(file.st_mode & stat.S_IROTH)


def _excluding(started: Started, exclusions: Exclusions) -> Callable[[str], bool]:
    home, excluded = path_of(started.home), exclusions.folders

    def names_excluded(path: str) -> bool:
        if file := locate(path, started.bases):
            return exclusions.of_file_or_folder(file) is Belongs.EXCLUDED
        path = in_home(path, home) if names_home(path) else path
        return excluded.holds(path) or exclusions.worktrees.would_exclude(path)

    def is_excluded(text: str) -> bool:
        """Whether text names an excluded project, as a key in a table of projects or a path in a hook can."""
        paths = _PATH.findall(text.replace('"/', "/") + " " + text)  # a shell joins `"$HOME"/work` into one word
        return bool(excluded) and any(map(names_excluded, (text, *paths)))

    return is_excluded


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
