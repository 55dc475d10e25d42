"""Everything that detectors may ask about the sealed record."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from sentinel.agents.framing import Record as Line
from sentinel.index import files, findings, notices, runs
from sentinel.index.activity import Activity
from sentinel.index.changes import Changes
from sentinel.index.claims import Claims
from sentinel.index.executions import Executions
from sentinel.index.files import File
from sentinel.index.holes import Holes
from sentinel.index.lineage import Image, Lineage
from sentinel.index.notices import Notice
from sentinel.index.reports import Reports
from sentinel.index.threads import Threads
from sentinel.index.touches import Touched, Touches, locations
from sentinel.index.versions import Versions
from sentinel.index.workplaces import Workplaces
from sentinel.ledger.reader import Reader
from sentinel.model.files import Location
from sentinel.model.findings import Finding
from sentinel.model.host import Bystanders, Touch
from sentinel.model.runs import Limits, Started


class Record:
    """Valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self.started: Started | None = runs.last_start(db)
        self.claims, self.lineage, self.touches = Claims(db), Lineage(db, ledger), Touches(db)
        self.executions, self.reports = Executions(db, self.lineage), Reports(db)
        self.activity = Activity(db, ledger, self.lineage)
        self.versions, self.workplaces = Versions(db, ledger), Workplaces(db)
        self.changes = Changes(db, ledger, self.versions)
        self.holes = Holes(db)
        self.threads = Threads(db, ledger)
        self._located: dict[str, Location | None] = {}

    def unruled(self, limit: int) -> list[Notice]:
        """The oldest, with no entry's notices split."""
        oldest = "SELECT entry FROM notices WHERE ruled = 0 ORDER BY entry LIMIT ?"
        return notices.select(self._db, f"ruled = 0 AND entry IN ({oldest}) ORDER BY entry, tag", limit)

    def losses_since(self, time: int) -> list[Notice]:
        """Every deletion and every new generation, whether or not it was ruled on."""
        return notices.select(self._db, "time >= ? AND what IN ('deleted', 'superseded') ORDER BY entry", time)

    def file(self, number: int) -> File:
        return files.select(self._db, "id = ?", number)[0]

    def files_of(self, agent: str, session: str) -> list[File]:
        return files.select(self._db, "agent = ? AND session = ? ORDER BY id", agent, session)

    def files_at(self, location: Location) -> list[File]:
        condition = "name = ? AND base = ? AND +agent = ? ORDER BY id"
        return files.select(self._db, condition, location.name, location.base, location.agent)

    def locate(self, path: str) -> Location | None:
        """The watched file that a path in the host's record means."""
        if path not in self._located:
            found = list(locations(path, self.started)) if self.started else []
            known = (location for location, _ in found if len(found) > 1 or not found[0][1])
            sealed = next((location for location in known if self.files_at(location)), None)
            self._located[path] = sealed or next((location for location, certain in found if certain), None)
        return self._located[path]

    def images_behind(self, touch: Touched) -> Iterator[Image]:
        """None where a gap hid the process's exec, which would make it look like a subshell of its parent.

        Another program alone is no sign of that: a shell's redirection and its exec often bear the same time.
        """
        event, images = self.lineage.event(touch.entry, touch.position), self.lineage.images(touch.pid, touch.time)
        if not (own := next(images, None)):
            return
        exe = event.exe.removesuffix(" (deleted)") if isinstance(event, Touch) else ""
        same_program = exe in ("", own.exec.exe.removesuffix(" (deleted)"))
        if same_program or own.span == self.lineage.span(touch.entry, touch.position):
            yield own
            yield from images

    def lost_bytes(self, location: Location, start: int, end: int) -> bool:
        """Whether the mirror saw the file change other than by growing."""
        query = (
            "SELECT 1 FROM notices n JOIN files f ON f.id = n.file WHERE time BETWEEN ? AND ? AND what = 'superseded'"
            " AND +name = ? AND base = ?"
        )
        return bool(self._db.execute(query, (start, end, location.name, location.base)).fetchone())

    def lines(self, file: File, generation: int) -> Iterator[Line]:
        return file.records(self._ledger, generation, self.started.limits if self.started else Limits())

    def is_holed(self, file: File) -> bool:
        return any(part.stored is None for part in self._ledger.parts(file.history.stream))

    def lacks(self, entries: Iterable[int]) -> bool:
        """Whether any of them was erased, if only in part."""
        return any(map(self._ledger.erasures.of, entries))

    def chunks(self, file: File, generation: int) -> Iterator[bytes]:
        return file.history.read(self._ledger, generation)

    def bystanders(self, start: int, end: int) -> list[tuple[int, Bystanders]]:
        return self._bystanders("time BETWEEN ? AND ?", start, end)

    def bystanders_since(self, entry: int) -> list[tuple[int, Bystanders]]:
        return self._bystanders("entry >= ?", entry)

    def finding(self, key: str) -> Finding | None:
        return next((filed.finding for filed in findings.select(self._db, "key = ?", key)), None)

    def findings_revised(self, kind: str, since: int) -> list[Finding]:
        return [filed.finding for filed in findings.select(self._db, "kind = ? AND revised >= ?", kind, since)]

    def has_finding_on(self, agent: str, session: str, kind: str) -> bool:
        query = (
            "SELECT 1 FROM subjects s JOIN findings f ON f.id = finding WHERE agent = ? AND session = ? AND kind = ?"
        )
        return bool(self._db.execute(query, (agent, session, kind)).fetchone())

    def first_start(self) -> int:
        """The time at which Sentinel came."""
        return int((self._db.execute("SELECT time FROM runs ORDER BY entry LIMIT 1").fetchone() or (0,))[0])

    def was_watching(self, time: int) -> bool:
        """Whether the daemon had been started before that time, and not stopped."""
        query = "SELECT what, body FROM runs WHERE what != 'heartbeat' AND time <= ? ORDER BY entry DESC LIMIT 1"
        what, body = self._db.execute(query, (time,)).fetchone() or (None, b"")
        return what == "started" and msgspec.json.decode(body, type=Started).mode == "run"

    def has_grown(self, agent: str, since: int) -> bool:
        query = "SELECT 1 FROM files WHERE agent = ? AND role = 'transcript' AND grown >= ?"
        return bool(self._db.execute(query, (agent, since)).fetchone())

    def mentioned_only(self, since: int, before: int) -> list[tuple[str, str, int, int]]:
        """Agent, session, time and entry of sessions that a history file names and that never had a sealed file."""
        query = (
            "SELECT agent, session, time, entry FROM mentions m WHERE entry >= ? AND time < ? AND NOT EXISTS"
            " (SELECT 1 FROM files f WHERE f.agent = m.agent AND f.session = m.session) ORDER BY time"
        )
        return self._db.execute(query, (since, before)).fetchall()

    def side_files_only(self, since: int, before: int) -> list[tuple[str, str, int, int]]:
        """The same, of sessions whose every file lies in a folder of the session's name."""
        query = (
            "SELECT agent, session, max(grown), min(id) FROM files WHERE (agent, session) IN"
            " (SELECT agent, session FROM files WHERE id >= ? AND grown < ?) GROUP BY agent, session"
            " HAVING min(role != 'transcript' OR instr(name, session || '/subagents/') > 0)"
            " AND max(role NOT IN ('state', 'unknown'))"
        )
        return self._db.execute(query, (since, before)).fetchall()

    def _bystanders(self, condition: str, *values: int) -> list[tuple[int, Bystanders]]:
        entries = self._db.execute(f"SELECT entry FROM bystanders WHERE {condition} ORDER BY entry", values).fetchall()
        bodies = [(entry, self._ledger.body(entry)) for (entry,) in entries]
        return [(entry, msgspec.json.decode(body, type=Bystanders)) for entry, body in bodies if body]
