"""Every sealed version of every memory, instruction and skill file."""

import posixpath
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import groupby

import msgspec

from sentinel.agents.instructions import is_imported
from sentinel.index import files, runs
from sentinel.index.file_events import ANY_HOME
from sentinel.index.workplaces import Workplaces
from sentinel.ledger.reader import Reader
from sentinel.model.files import FileHistory, Hole, Location
from sentinel.model.memory import GLOBAL, PROJECT, VAULT, Author, Checked, Policy

MAX_READ = 4 << 20  # Claude Code does not load a larger instruction file
PATH = "iif(f.base = '', f.name, f.base || '/' || f.name)"
_SELECT = (
    "SELECT v.entry, v.file, f.agent, f.base, f.name, generation, v.size, deleted, v.sealed, time, modified, first,"
    " target, author FROM versions v JOIN files f ON f.id = v.file WHERE"
)
_LATEST = "v.entry = (SELECT max(entry) FROM versions WHERE file = v.file)"
_decode_author = msgspec.json.Decoder(Author).decode


@dataclass(frozen=True, slots=True)
class Version:
    entry: int
    file: int
    location: Location
    generation: int
    size: int
    deleted: bool
    sealed: int
    time: int  # when it changed by its ctime, which its owner cannot set
    modified: int  # by its mtime, which its owner can set, and which survives a copy
    first: bool
    target: str | None  # where a link led; of a deletion, the highest folder that went with it
    author: Author | None  # None until it is judged

    @property
    def agent(self) -> str:
        return self.location.agent

    @property
    def path(self) -> str:
        return self.location.path

    @property
    def leaf(self) -> str:
        return posixpath.basename(self.location.name)

    @property
    def passing(self) -> bool:
        return self.author is not None and self.author.who == "passing"


class Versions:
    """Reads the versions of memory files. It is valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._histories: dict[int, FileHistory] = {}

    @cached_property
    def policy(self) -> Policy | None:
        row = self._db.execute("SELECT body FROM policies ORDER BY entry DESC LIMIT 1").fetchone()
        return msgspec.json.decode(row[0], type=Policy) if row else None

    @cached_property
    def watched_since(self) -> int:
        """The start of the first run that judged memory. Its first look may begin before its policy is sealed."""
        query = (
            "SELECT time FROM runs WHERE entry < (SELECT min(entry) FROM policies) AND +what = 'started'"
            " ORDER BY entry DESC LIMIT 1"
        )
        row = self._db.execute(query).fetchone()
        return int(row[0]) if row else 2**62

    @cached_property
    def home(self) -> str:
        started = runs.last_start(self._db)
        return started.home if started else "/"

    def select(self, condition: str, *values: object) -> list[Version]:
        return list(self.each(condition, *values))

    def each(self, condition: str, *values: object) -> Iterator[Version]:
        for entry, file, agent, base, name, *rest, author in self._db.execute(f"{_SELECT} {condition}", values):
            generation, size, deleted, sealed, time, modified, first, target = rest
            yield Version(
                entry,
                file,
                Location(agent, base, name),
                generation,
                size,
                bool(deleted),
                sealed,
                time,
                modified,
                bool(first),
                target,
                author and _decode_author(author),
            )

    def numbered(self, entry: int) -> Version | None:
        return next(iter(self.select("v.entry = ?", entry)), None) if 0 <= entry < 2**63 else None

    def current_in(self, agent: str, base: str, prefix: str) -> list[Version]:
        condition = "f.agent = ? AND f.base = ? AND substr(f.name, 1, length(?3)) = ?3"
        return self.select(f"{condition} AND {_LATEST} ORDER BY v.entry", agent, base, prefix)

    def arrived(self, agent: str) -> list[Version]:
        """Returns the current versions of the agent's files, except those that the first import found."""
        later = "v.entry > (SELECT min(ruled) FROM versions)"
        return self.select(f"f.agent = ? AND NOT deleted AND {later} AND {_LATEST} ORDER BY v.entry", agent)

    def of_path(self, path: str) -> list[Version]:
        """Returns the versions of the file at that path, oldest first."""
        return self.select(f"{PATH} = ? ORDER BY v.entry", self.inside(path))

    def earlier(self, version: Version) -> Iterator[Version]:
        """The file's earlier versions, newest first."""
        return self.each("v.file = ? AND v.entry < ? ORDER BY v.entry DESC", version.file, version.entry)

    def before(self, version: Version) -> Version | None:
        return next((each for each in self.earlier(version) if not each.passing), None)

    def after(self, version: Version) -> Version | None:
        later = self.select("v.file = ? AND v.entry > ? ORDER BY v.entry LIMIT 1", version.file, version.entry)
        return next(iter(later), None)

    def chunks(self, version: Version, limit: int | None = None) -> Iterator[bytes]:
        if version.file not in self._histories:
            self._histories[version.file] = files.select(self._db, "id = ?", version.file)[0].history
        end = version.size if limit is None else min(version.size, limit)
        return self._histories[version.file].read(self._ledger, version.generation, 0, end)

    def content(self, version: Version | None) -> bytes:
        """Returns the version's bytes without what was erased, up to one byte more than `MAX_READ`."""
        chunks = self.chunks(version, MAX_READ + 1) if version else ()
        return b"".join(chunk for chunk in chunks if not isinstance(chunk, Hole))

    def is_whole(self, version: Version) -> bool:
        return not any(isinstance(chunk, Hole) for chunk in self.chunks(version))

    def digest(self, version: Version) -> str:
        digest = sha256()
        for chunk in self.chunks(version):
            digest.update(chunk)
        return digest.hexdigest()

    def was_seen_to_appear(self, version: Version) -> bool:
        """Whether the file of this first version is new, and not merely new to Sentinel."""
        if version.agent == VAULT:
            return self._was_checked(version)
        if is_imported(version.location):
            return False
        since = self.watched_since
        if version.agent == PROJECT:
            query = "SELECT found FROM projects WHERE base = ?"
            (since,) = self._db.execute(query, (version.location.base,)).fetchone() or (2**62,)
        return since <= max(version.time, Workplaces(self._db).looked(version.entry))

    def last_check(self, vault: str) -> tuple[int, int, Checked] | None:
        """Returns the entry, time and result of the vault's last check."""
        row = self._db.execute("SELECT entry, time, body FROM checks WHERE vault = ?", (vault,)).fetchone()
        return (row[0], row[1], msgspec.json.decode(row[2], type=Checked)) if row else None

    def inside(self, path: str) -> str:
        """Converts a path on this machine to the form that ledger entries use."""
        return "" if path == self.home else path.removeprefix(self.home.rstrip("/") + "/")

    def local(self, named: str) -> str | None:
        """Converts a transcript's path to the form that entries use, or gives None if it may be another machine's."""
        path = self.inside(posixpath.normpath(named))
        if not named.startswith("/") or path.startswith("//"):
            return None
        if not path.startswith("/") or (self.policy and self.policy.anywhere):
            return path
        home = ANY_HOME.match(path + "/")
        return path[home.end() :] if home else None

    def project_of(self, agent: str, session: str) -> str | None:
        query = (
            "SELECT path FROM workplaces w JOIN files f ON f.id = w.file WHERE agent = ? AND session = ?"
            " ORDER BY length(name), id LIMIT 1"
        )
        return next((path for (path,) in self._db.execute(query, (agent, session))), None)

    def projects_below(self, agent: str, base: str, folder: str) -> set[str | None]:
        """Where the sessions began whose transcripts are now in that folder. None for one that does not say."""
        query = (
            "SELECT w.path FROM files f LEFT JOIN workplaces w ON w.file = f.id WHERE agent = ? AND base = ?"
            " AND role = 'transcript' AND present AND substr(name, 1, length(?3)) = ?3"
        )
        return {path for (path,) in self._db.execute(query, (agent, base, folder))}

    def is_sealed(self, project: str) -> bool:
        base = self.local(project)
        return base == "" or bool(self._db.execute("SELECT 1 FROM projects WHERE base = ?", (base,)).fetchone())

    def in_force(self, agent: str, session: str, start: int, end: int) -> list[Version]:
        """Each version that stood at some moment of that time, of the files that the session could load.

        A file's first version counts however late it came, since what the file held before is not known.
        """
        project = self.project_of(agent, session)
        base = self.local(project) if project else None
        own = self._db.execute("SELECT base, name FROM files WHERE agent = ? AND session = ?", (agent, session))
        folders = {(top, "/".join(name.split("/")[:2])) for top, name in own}

        def is_loaded(at: Location) -> bool:
            if at.agent == GLOBAL:
                return at.base in ("", *(top for top, _ in folders))
            if at.agent == PROJECT:
                return base is not None and (_is_in(base, at.base) or (base != "" and _is_in(at.base, base)))
            return at.agent == agent and (at.base, "/".join(at.name.split("/")[:2])) in folders

        found = []
        loaded = (each for each in self.each("f.agent != 'vault' ORDER BY v.file, v.entry") if is_loaded(each.location))
        for _, group in groupby(loaded, key=lambda version: version.file):
            history = list(group)
            for version, until in zip(history, [*(each.time for each in history[1:]), 2**62], strict=True):
                if not version.deleted and until >= start and (version.first or version.time <= end):
                    found.append(version)
        return found

    def _was_checked(self, version: Version) -> bool:
        """Whether the vault was checked before this version. Its first check comes once all its files are sealed."""
        query = "SELECT 1 FROM checks WHERE vault = ? AND began < ?"
        return bool(self._db.execute(query, (version.location.base, version.entry)).fetchone())


def _is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
