"""Says which of the agents' files belong to excluded projects. Records decide; a folder's name is only a hint.

A file that was once found to be a watched project's stays so, whatever is written to it later. Otherwise an agent
could hide its session, or that session's loss, by editing the folder that it names.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path

from sentinel.agents import framing
from sentinel.agents.base import Agent, Place, Role
from sentinel.agents.fields import try_object
from sentinel.agents.projects import AgentFiles, Label, Project, digest_of, md5_of
from sentinel.agents.registry import agent_named
from sentinel.agents.shown_names import shown_name
from sentinel.config.paths import ExcludedFolders, subfolders, upwards
from sentinel.model.files import FileHistory, StreamBytes
from sentinel.model.runs import Base, Limits
from sentinel.model.text import path_of
from sentinel.scope.worktrees import Worktrees
from sentinel.system import privacy
from sentinel.system.safe_files import read_owned

_HEADS = (32 << 10, 1 << 20, 64 << 20)  # read in turn, since a first prompt may hold images
_MAX_TEXT = 4 << 20
_WRITING_SECONDS = 60  # after which a file without a whole record is not about to get one
_MAX_LISTINGS, _LABEL_SECONDS = 200, 0.5
_MAX_HASHED, _HASHES_SECONDS = 50_000, 60
_WILDCARD = re.compile(r"[*?]+|\[.+?\]")

Named = tuple[Base, str]  # a file, by its agent's folder and its name below that


class Belongs(Enum):
    WATCHED = "watched"
    EXCLUDED = "excluded"
    UNKNOWN = "nothing says yet"


class Files:
    """An `AgentFiles` over anything that gives the first bytes of a file."""

    def __init__(self, folder: str, agent: Agent, head: Callable[[str, int], bytes]) -> None:
        self._folder, self._agent, self._head = folder, agent, head

    def records(self, name: str) -> Iterator[bytes]:
        given = 0
        for size in _HEADS:
            head = self._head(name, size)
            limits = Limits(decompressed_bytes=_HEADS[-1])
            lines = framing.records([head], self._agent, Place(Role.TRANSCRIPT), limits)
            *whole, last = [line if isinstance(line, bytes) else b"" for line in lines] or [b""]
            if last and len(head) < size and (head.endswith(b"\n") or try_object(last) or last[:1] != b"{"):
                whole.append(last)
            yield from whole[given:]
            given = len(whole)
            if len(head) < size:
                return

    def text(self, name: str) -> bytes:
        return self._head(name, _MAX_TEXT)

    def names(self, folder: str) -> list[str]:
        try:
            return [f"{folder}/{leaf}" for leaf in sorted(os.listdir(os.path.join(self._folder, folder)))]
        except OSError:
            return []  # it has none


class Exclusions:
    def __init__(self, folders: ExcludedFolders, home: str, owner: int) -> None:
        self.folders, self.worktrees = folders, Worktrees(folders, home, owner)
        self.asked: set[Named] = set()  # the files that were just refused for want of a record
        self.unplaced_rows: set[Named] = set()  # the exports that were refused for the same reason
        self.learnt = 0  # counts the sessions that were placed
        self.first_paths: dict[Named, str] = {}  # of the sessions that roam: where each is thought to have begun
        self._home, self._owner = home, owner
        self._watched_folders: set[str] = set()  # in which watched sessions began
        self._watched: set[Named] = set()
        self._excluded: dict[Named, int | None] = {}  # with its inode, or None if it was sealed before the exclusion
        self._sessions: dict[tuple[str, str], tuple[Belongs, str]] = {}  # with the name of its transcript
        self._roams: dict[Named, bool] = {}
        self._searched: set[Base] = set()
        self._labels: dict[object, tuple[float, Belongs]] = {}  # each with when it is stale
        self._hashes: tuple[float, set[str]] = (0, set())
        self._is_withheld = False  # macOS kept some of the excluded folders from being listed for those

    @property
    def projects(self) -> tuple[str, ...]:
        return self.folders.paths

    def resume(self, histories: Iterable[FileHistory], sealed: StreamBytes, store: Path) -> None:
        """Classifies the files that are sealed already. A file is excluded only if its sealed bytes say so too."""
        known = {
            (Base(each.location.agent, each.location.base), path_of(each.location.name)): each
            for each in (histories if self.folders else ())
            if agent_named(each.location.agent).place(each.location.name)
        }

        def head(base: Base, name: str, size: int) -> bytes:
            if not (history := known.get((base, name))):
                return self._head(base, name, size)
            first = next((number for number, each in enumerate(history.generations, 1) if each.size), 1)
            return b"".join(history.read(sealed, first, 0, size))

        if self.folders:
            self._note_sealed_folders(known, head)
            self.worktrees.start(store)
        for base, name in sorted(known, key=lambda file: (_place(*file).role is not Role.TRANSCRIPT, len(file[1]))):
            belongs = self._decide(base, name) if os.path.isfile(self.path(base, name)) else None
            if belongs is not Belongs.WATCHED:
                belongs = self._decide(base, name, partial(head, base), was_sealed=True)
            if belongs is Belongs.EXCLUDED:
                self._excluded[base, name] = None
            else:
                self._watched.add((base, name))
            self._learn(base, name, Belongs.EXCLUDED if belongs is Belongs.EXCLUDED else Belongs.WATCHED)

    def _note_sealed_folders(self, files: Iterable[Named], sealed: Callable[[Base, str, int], bytes]) -> None:
        """Notes the folders in which sealed sessions began, so that none of them can become an excluded worktree."""
        labels: dict[object, Label] = {}
        for base, name in (file for file in files if _place(*file).role is Role.TRANSCRIPT):
            agent = agent_named(base.agent)
            for head in (sealed, self._head):  # the sealed bytes may have expired
                project = agent.project_of(name, Files(self.path(base, ""), agent, partial(head, base)))
                if project.folder:
                    self.excludes_start(path_of(project.folder))
                    break
            if project.label and not project.folder:
                labels[project.label.name, project.label.spell] = project.label
        for label in labels.values():
            self._of_label(label)

    def excludes_start(self, folder: str, label: str | None = None) -> bool:
        """Whether a session that began in this folder is excluded."""
        return self.folders.holds(folder) or self.worktrees.excludes(folder, label)

    def admits(self, base: Base, name: str) -> bool:
        belongs = self.of_file(base, name)
        if belongs is Belongs.UNKNOWN:
            self.asked.add((base, name))
        return belongs is Belongs.WATCHED

    def admits_export(self, base: Base, name: str, head: bytes) -> bool:
        """Whether a database's session may be sealed. Rows that have outlasted the one naming their folder may not."""

        def read(asked: str, size: int) -> bytes:
            return head[:size] if asked == name else self._head(base, asked, size)

        belongs = self._decide(base, name, read, is_export=True)
        if belongs is Belongs.UNKNOWN:
            self.unplaced_rows.add((base, name))
        else:
            self.unplaced_rows.discard((base, name))
            self._learn(base, name, belongs)
        return belongs is Belongs.WATCHED

    def roams(self, base: Base, name: str, content: bytes | None = None) -> bool:
        """Whether a transcript's agent leaves its project unsaid. `content` stands for the file's own."""

        def read(asked: str, size: int) -> bytes:
            return content[:size] if asked == name and content is not None else self._head(base, asked, size)

        if (base, name) not in self._roams:
            agent = agent_named(base.agent)
            project = agent.project_of(name, Files(self.path(base, ""), agent, read))
            if not project.folder:
                return project.roams or (content is None and not project.label)  # a later record may name it
            self._roams[base, name] = project.roams
            if project.roams:
                self.first_paths[base, name] = path_of(project.folder)
        return self._roams[base, name]

    def left_out(self) -> Counter[str]:
        """Counts the excluded sessions of each agent."""
        sessions = dict(self._sessions)  # other threads add to it
        return Counter(agent for (agent, _), (belongs, _) in sessions.items() if belongs is Belongs.EXCLUDED)

    def of_file(self, base: Base, name: str) -> Belongs:
        if (base, name) in self._watched:
            return Belongs.WATCHED
        inode = _status(self.path(base, name))[0]
        if (base, name) in self._excluded and (self._excluded[base, name] in (None, inode) or not inode):
            return Belongs.EXCLUDED
        belongs = self._decide(base, name)
        if inode and belongs is not Belongs.UNKNOWN:
            self._learn(base, name, belongs)
            if belongs is Belongs.WATCHED:
                self._watched.add((base, name))
            elif _place(base, name).role is Role.TRANSCRIPT:
                self._excluded[base, name] = inode
        return belongs

    def of_file_or_folder(self, file: Named) -> Belongs:
        """Like `of_file`, but a project's folder is classified as a file in it would be."""
        base, name = file
        is_folder = name.count("/") == 1 and "." not in os.path.basename(name)
        return self.of_file(base, f"{name}/any" if is_folder else name)

    def of_session(self, agent: str, session: str) -> Belongs:
        return self._sessions.get((agent, session), (Belongs.UNKNOWN, ""))[0]

    def has_watched_session(self, folder: str) -> bool:
        """Whether a watched session began in this folder, or in a project around it."""
        projects = (each for each in upwards(folder) if each == folder or each not in upwards(self._home))
        return not self._watched_folders.isdisjoint(projects)

    def excluded_transcripts(self, bases: Sequence[Base]) -> list[Named]:
        for base in bases:
            self.look_once(base)
        return [file for file in list(self._excluded) if file[0] in bases]

    def look_once(self, base: Base) -> None:
        """Finds a folder's sessions once, for callers that cannot wait for the mirror's first walk."""
        if base not in self._searched:
            self._searched.add(base)
            self.look_for_sessions(base)

    def look_for_sessions(self, base: Base) -> None:
        agent, top = agent_named(base.agent), self.path(base, "")
        for watched in agent.watched:
            for folder, _, leaves in os.walk(top + watched):
                for name in (f"{folder}/{leaf}".removeprefix(top) for leaf in leaves):
                    if _place(base, name).role is Role.TRANSCRIPT:
                        self.of_file(base, name)

    def path(self, base: Base, name: str) -> str:
        return os.path.join(self._home, path_of(base.path), name)

    def _learn(self, base: Base, name: str, belongs: Belongs) -> None:
        place = _place(base, name)
        if place.role is Role.TRANSCRIPT and place.session and (base.agent, place.session) not in self._sessions:
            self._sessions[base.agent, place.session] = belongs, name
            self.learnt += 1

    def _head(self, base: Base, name: str, size: int) -> bytes:
        return read_owned(self.path(base, name), self._owner, size)

    def _decide(
        self,
        base: Base,
        name: str,
        head: Callable[[str, int], bytes] | None = None,
        *,
        was_sealed: bool = False,
        is_export: bool = False,
    ) -> Belongs:
        agent, path = agent_named(base.agent), self.path(base, name)
        if name in agent.shared_files:
            return Belongs.WATCHED
        files: AgentFiles = Files(self.path(base, ""), agent, head or partial(self._head, base))
        project = agent.project_of(name, files)
        place = _place(base, name)
        # Only its name ties it to a session, whose transcript may lie anywhere.
        is_stray = place.role is Role.UNKNOWN and place.session and project == Project()
        is_file = is_stray and os.path.isfile(path)
        if is_file:
            self.look_once(base)
        known, transcript = self._sessions.get((base.agent, place.session or ""), (None, ""))
        # A watched copy that names no project does not vouch for another that lies in a project's folder.
        is_placed = project.folder or (project.label and agent.may_roam and known is Belongs.WATCHED)
        is_untold = place.role is Role.UNKNOWN and agent.may_roam and project == Project(awaited=True)
        if known is Belongs.WATCHED and is_untold and self.roams(base, transcript):
            return Belongs.UNKNOWN  # nothing tells in which of the session's projects it was written
        is_beside = name.startswith(os.path.dirname(transcript) + "/")
        if known and (not is_placed or (known is Belongs.WATCHED and is_beside)):
            return known
        retold = self._of_retelling(agent, place) if project.roams and not was_sealed else Belongs.UNKNOWN
        if retold is Belongs.EXCLUDED or (retold is Belongs.WATCHED and project.awaited):
            return retold
        if project.folder and not (was_sealed and project.digest not in (None, digest_of(project.folder))):
            excludes = self.folders.holds if was_sealed or known is Belongs.WATCHED else self.excludes_start
            if any(excludes(path_of(each)) for each in (project.folder, *project.others)):
                return Belongs.EXCLUDED
            self._watched_folders.add(path_of(project.folder))
            return Belongs.WATCHED
        if self.folders.holds(path):
            return Belongs.EXCLUDED
        if (is_stray and is_export) or (is_file and _is_fresh(path)):
            return Belongs.UNKNOWN
        return self._without_folder(project, path)

    def _of_retelling(self, agent: Agent, place: Place) -> Belongs:
        """Classifies a session by the transcript of it that the same program keeps in another place."""
        teller = agent_named(shown_name(agent.name))
        if teller is agent or not place.session:
            return Belongs.UNKNOWN
        self.look_once(Base(teller.name, teller.folder))
        return self.of_session(teller.name, place.session)

    def _without_folder(self, project: Project, path: str) -> Belongs:
        if project.digest:
            if project.digest in self._digests():
                return Belongs.EXCLUDED
            return Belongs.UNKNOWN if self._is_withheld else Belongs.WATCHED
        if project.label and not (project.awaited and _is_fresh(path)):
            # A session's files come in a run, and each would have all the folder's transcripts read.
            key, now = (project.label.name, project.label.spell), time.monotonic()
            if now >= self._labels.get(key, (0, None))[0]:
                self._labels[key] = now + _LABEL_SECONDS, self._of_label(project.label)
            return self._labels[key][1]
        return Belongs.UNKNOWN if project.awaited else Belongs.WATCHED

    def _of_label(self, label: Label) -> Belongs:
        """Classifies a project by an agent's name for it. All the folders known to have that name must agree."""
        named = (path_of(folder) for folder in label.projects() if label.spell(folder) == label.name)
        trees = (folder for folder in self.worktrees.listed() if label.spell(folder) == label.name)
        found = {self.excludes_start(folder, label.name) for folder in {*named, *trees, *_spelt_so(label)}}
        if not found and self.worktrees.remembers(label.name):
            return Belongs.EXCLUDED
        alike = False
        for pattern in self.folders.patterns:
            marked = _WILDCARD.sub("ANY0NAME", pattern.path) if pattern.is_wild else pattern.path
            spelt = label.spell(marked).replace("ANY0NAME", "*")
            if spelt == label.name:
                found.add(True)
            alike |= fnmatchcase(f"{label.name}-", f"{spelt}-*")
        if len(found) == 1:
            return _excluded_if(found.pop())
        return Belongs.UNKNOWN if found or alike else Belongs.WATCHED

    def _digests(self) -> set[str]:
        """Returns the hashes of the paths of excluded folders and their worktrees, and of the nearest folders below."""
        if time.monotonic() >= self._hashes[0]:
            patterns = self.folders.patterns
            folders = [*(each.path for each in patterns), *(folder for each in patterns for folder in each.folders())]
            folders += filter(self.worktrees.would_exclude, self.worktrees.listed())
            for folder in islice(folders, _MAX_HASHED):  # the list grows meanwhile
                if len(folders) < _MAX_HASHED and not folder.endswith(("/.git", "/node_modules")):
                    folders += (below for below in subfolders(folder) if not os.path.islink(below))
            self._is_withheld = any(privacy.withholds(each.path) for each in patterns)
            self._hashes = time.monotonic() + _HASHES_SECONDS, {*map(digest_of, folders), *map(md5_of, folders)}
        return self._hashes[1]


def locate(path: str, bases: Iterable[Base]) -> Named | None:
    """Finds a path's agent folder by its relative name, since a copied home or a container had it elsewhere."""
    for base in bases:
        _, found, name = os.path.normpath(path).partition(f"/{base.path.strip('/')}/")
        if found and any(f"{name}/".startswith(top and f"{top}/") for top in agent_named(base.agent).watched):
            return base, path_of(name)
    return None


def _spelt_so(label: Label) -> Iterator[str]:
    """The folders on this machine that would be given this name."""
    folders = ["/"]
    for folder in islice(folders, _MAX_LISTINGS):  # the list grows meanwhile
        folders += (below for below in subfolders(folder) if label.name.startswith(label.spell(below)))
    return (folder for folder in folders if label.spell(folder) == label.name)


def _place(base: Base, name: str) -> Place:
    return agent_named(base.agent).place(name) or Place(Role.STATE)


def _excluded_if(excluded: bool) -> Belongs:
    return Belongs.EXCLUDED if excluded else Belongs.WATCHED


def _is_fresh(path: str) -> bool:
    return abs(time.time() - _status(path)[1]) < _WRITING_SECONDS


def _status(path: str) -> tuple[int, float]:
    """Returns the file's inode and mtime, or zeros if it cannot be examined."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0, 0
    return status.st_ino, status.st_mtime
