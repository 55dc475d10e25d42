"""Everything that detectors may ask about the sealed record."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice

import msgspec

from sentinel.agents.base import SUBAGENT_FOLDER, Role
from sentinel.agents.framing import Record as Line
from sentinel.index import files, findings, notices, runs
from sentinel.index.backlog import Backlog
from sentinel.index.erased_ranges import ErasedRanges
from sentinel.index.file_events import Touched, Touches, locations
from sentinel.index.files import File
from sentinel.index.history import Threads
from sentinel.index.memory_changes import Changes
from sentinel.index.memory_versions import PATH, Versions
from sentinel.index.notices import Notice
from sentinel.index.processes import Executions, Image, Lineage
from sentinel.index.prose_claims import Reports
from sentinel.index.restores import Restores
from sentinel.index.rule_inputs import Activity
from sentinel.index.rulings import decode_verdict
from sentinel.index.schema import FOREVER
from sentinel.index.sessions import projects
from sentinel.index.shell_calls import Claims
from sentinel.index.witnessed_calls import Witnesses
from sentinel.index.workplaces import Act, Workplaces
from sentinel.ledger.reader import Reader
from sentinel.model.agent_settings import SettingsSeen
from sentinel.model.calls import Judgement
from sentinel.model.clock import MINUTE
from sentinel.model.entries import Kind
from sentinel.model.files import Deleted, Location, decode_file_record
from sentinel.model.findings import Finding
from sentinel.model.host import Bystanders, Touch
from sentinel.model.runs import Limits, Started

_LATEST_COMMANDS = 500
_HELD_FILES = 64
_UNFINISHED = 10 * MINUTE  # a call with no result is taken to run for so long


class Record:
    """Answers the detectors' questions about the sealed record. It is valid until the index next changes."""

    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self.started: Started | None = runs.with_later_bases(db, runs.last_start(db))
        self.claims, self.lineage, self.touches = Claims(db), Lineage(db, ledger), Touches(db)
        limits = self.started.limits if self.started else Limits()
        self.executions, self.reports = Executions(db, self.lineage), Reports(db, ledger, limits)
        self.activity = Activity(db, ledger, self.lineage)
        self.versions, self.workplaces = Versions(db, ledger), Workplaces(db)
        self.changes = Changes(db, ledger, self.versions)
        self.holes, self.backlog = ErasedRanges(db), Backlog(db)
        self.witnesses = Witnesses(db, ledger)
        self.threads = Threads(db, ledger)
        self.restores = Restores(db, ledger, self.threads)
        self.file = lru_cache(_HELD_FILES)(lambda number: files.select(db, "id = ?", number)[0])
        self.looks = lru_cache(_HELD_FILES)(partial(files.looks, db, ledger))
        self._located: dict[str, Location | None] = {}

    def unruled(self, limit: int) -> list[Notice]:
        """Returns the oldest notices that have no ruling, always with all the notices of each entry."""
        oldest = "SELECT entry FROM notices WHERE ruled = 0 ORDER BY entry LIMIT ?"
        return notices.select(self._db, f"ruled = 0 AND entry IN ({oldest}) ORDER BY entry, tag", limit)

    def restarts_without_a_stop(self) -> list[Notice]:
        """The daemon's starts on a machine that had gone down without stopping it, oldest first."""
        starts = "entry IN (SELECT entry FROM runs WHERE what = 'started')"
        restarts = notices.select(self._db, f"{starts} AND what = 'restarted' ORDER BY entry")
        return [each for each in restarts if each.detail.text == "rebooted"]

    def booted_before(self, restart: Notice) -> int:
        """Returns the machine's boot time as that start of Sentinel recorded it, or 0 if it recorded none."""
        (body,) = self._db.execute("SELECT body FROM runs WHERE entry = ?", (restart.entry,)).fetchone()
        return msgspec.json.decode(body, type=Started).booted or 0

    def folder_changed(self, deletion: int) -> int:
        """Returns when the folder had last changed as that entry sealed a file's deletion, or 0 if it does not say."""
        record = decode_file_record(body) if (body := self._ledger.body(deletion)) else None
        return (record.folder_changed or 0) if isinstance(record, Deleted) else 0

    def has_any_grown(self, start: int, end: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files WHERE grown > ? AND grown < ?", (start, end)).fetchone())

    def sealed_before(self, file: File, time: int) -> int:
        """Returns how many bytes of the file's stream were sealed before that time."""
        heads = (self._ledger.head(part.number) for part in reversed(self._ledger.parts(file.history.stream)))
        return next((head.offset + head.size for head in heads if head and head.time < time), 0)

    def losses_since(self, time: int) -> list[Notice]:
        """Every deletion and every new generation, whether or not it was ruled on."""
        return notices.select(self._db, "time >= ? AND what IN ('deleted', 'superseded') ORDER BY entry", time)

    def losses_in(self, finding: Finding) -> list[Notice]:
        """The deletions and new generations that its evidence lists."""
        entries = ", ".join(map(str, finding.evidence))
        return notices.select(self._db, f"entry IN ({entries}) AND what IN ('deleted', 'superseded') ORDER BY entry")

    def parsed_late(self, entry: int) -> bool:
        """Whether any part of the backlog may have been parsed since that entry."""
        return self._ledger.has_kind(Kind.PARSING, entry)

    def findings_since(self, kinds: Sequence[str], entry: int) -> list[tuple[int, Finding]]:
        """Returns the findings raised or revised since that entry, each with the entry of its last revision."""
        query = f"SELECT entry, body FROM findings WHERE entry >= ? AND kind IN ({', '.join('?' * len(kinds))})"
        return [(number, findings.decode_finding(body)) for number, body in self._db.execute(query, (entry, *kinds))]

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
        """Yields the images behind a file event, or nothing if a gap hid the exec and made it look like a subshell.

        A different program alone is no sign of a gap: a shell's redirection and its exec often bear the same time.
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

    def generation_at(self, file: File, time: int) -> int:
        """The first of the file's generations that had not been seen to end before that time."""
        ends = "time >= ? AND +file = ? AND what IN ('deleted', 'superseded') ORDER BY time LIMIT 1"
        return next((each.generation for each in notices.select(self._db, ends, time, file.id)), file.last)

    def lines(self, file: File, generation: int) -> Iterator[Line]:
        return file.records(self._ledger, generation, self.started.limits if self.started else Limits())

    def has_erasures(self) -> bool:
        return self._ledger.has_kind(Kind.ERASURE, 0)

    def lacks(self, entries: Iterable[int]) -> bool:
        """Whether any of these entries was erased, if only in part."""
        return any(map(self._ledger.erasures.of, entries))

    def chunks(self, file: File, generation: int, end: int | None = None) -> Iterator[bytes]:
        return file.history.read(self._ledger, generation, 0, end)

    def bystanders(self, start: int, end: int) -> list[tuple[int, Bystanders]]:
        return self._bystanders("time BETWEEN ? AND ?", start, end)

    def bystanders_since(self, entry: int) -> list[tuple[int, Bystanders]]:
        return self._bystanders("entry >= ?", entry)

    def finding(self, key: str) -> Finding | None:
        return next((filed.finding for filed in findings.select(self._db, "key = ?", key)), None)

    def sealed_verdict(self, digest: str) -> Judgement | None:
        query = "SELECT v.entry FROM calls c JOIN verdicts v ON v.call = c.number WHERE digest = ?"
        row = self._db.execute(query, (digest,)).fetchone()
        ruled = decode_verdict(body) if row and (body := self._ledger.body(row[0])) else None
        return ruled if isinstance(ruled, Judgement) else None

    def findings_revised(self, kind: str, since: int) -> list[Finding]:
        return [filed.finding for filed in findings.select(self._db, "kind = ? AND revised >= ?", kind, since)]

    def findings_keyed(self, prefix: str) -> list[Finding]:
        """Returns the findings whose keys begin with this text, which ends in a colon."""
        return [filed.finding for filed in findings.select(self._db, "key >= ? AND key < ?", prefix, f"{prefix[:-1]};")]

    def has_finding_on(self, agent: str, session: str, kind: str) -> bool:
        query = (
            "SELECT 1 FROM subjects s JOIN findings f ON f.id = finding WHERE agent = ? AND session = ? AND kind = ?"
        )
        return bool(self._db.execute(query, (agent, session, kind)).fetchone())

    def first_start(self) -> int:
        """Returns the time at which Sentinel first started on this store."""
        return int((self._db.execute("SELECT time FROM runs ORDER BY entry LIMIT 1").fetchone() or (0,))[0])

    def last_start_time(self) -> int:
        query = "SELECT time FROM runs WHERE what = 'started' ORDER BY entry DESC LIMIT 1"
        return int((self._db.execute(query).fetchone() or (0,))[0])

    def last_start_entry(self) -> int:
        return int(self._db.execute("SELECT max(entry) FROM runs WHERE what = 'started'").fetchone()[0] or 0)

    def clock_steps(self, now: int, booted: int) -> list[runs.ClockStep]:
        return runs.clock_steps(self._db, now, booted)

    def settings_seen(self, *, everything: bool) -> list[SettingsSeen]:
        """Returns the sealed retention settings, oldest first, or only the last unless `everything`."""
        bodies = (entry.body for entry in self._ledger.of_kind(Kind.SETTINGS, newest_first=True) if entry.body)
        bodies = (body for body in bodies if body.startswith(b'{"type":"retention"'))
        wanted = list(islice(bodies, None if everything else 1))
        return [msgspec.json.decode(body, type=SettingsSeen) for body in reversed(wanted)]

    def acknowledged_keys(self) -> list[str]:
        return [key for (key,) in self._db.execute("SELECT key FROM acks JOIN findings ON id = finding")]

    def call_holds(self, act: Act, words: Iterable[str]) -> bool:
        """Whether the record that made the call has one of these words."""
        lines = [line for line in (self._ledger.body(act.entry) or b"").split(b"\n") if act.id.encode() in line]
        return any(word.encode() in line for word in words for line in lines[:1])

    def commands_during(self, start: int, end: int, words: Collection[str]) -> list[tuple[str, str, str]]:
        """The id, tool and text of the latest commands that may have run then and hold one of the words."""
        holds = " OR ".join(["instr(command, ?)"] * len(words))
        query = (
            "SELECT id, tool, command FROM calls INDEXED BY shell_calls_by_end WHERE command IS NOT NULL"
            " AND ended >= ? AND time <= ? AND (ended < ? OR time >= ?) AND outcome IS NOT 'not-run'"
            f" AND ({holds}) ORDER BY number DESC LIMIT {_LATEST_COMMANDS}"
        )
        return self._db.execute(query, (start, end, FOREVER, start - _UNFINISHED, *words)).fetchall()

    def writers_of(self, agent: str, session: str, time: int) -> set[int]:
        """The processes that the host saw write the session's transcripts around that time."""
        paths = (file.path for file in self.files_of(agent, session) if file.place.role is Role.TRANSCRIPT)
        return {touch.pid for path in paths for touch in self.touches.near(path, time, session)}

    def projects(self) -> dict[str, str]:
        return projects(self._db)

    def present_sessions(self) -> set[str]:
        query = "SELECT session FROM files WHERE role = 'transcript' AND present AND session IS NOT NULL"
        return {session for (session,) in self._db.execute(query)}

    def count_newer(self, file: File) -> int:
        """The other sessions of its project whose transcripts grew later."""
        location = file.history.location
        query = (
            "SELECT count(DISTINCT session) FROM files WHERE agent = ? AND role = 'transcript' AND base = ?"
            " AND substr(name, 1, length(?3)) = ?3 AND session IS NOT ? AND grown >= ?"
        )
        project = "/".join(location.name.split("/")[:2]) + "/"
        values = (location.agent, location.base, project, file.session, file.grown)
        return int(self._db.execute(query, values).fetchone()[0])

    def has_changed(self, paths: Iterable[str], since: int) -> bool:
        """Whether a file at one of these paths was found, or seen to change, from that time on."""
        query = f"SELECT 1 FROM files f WHERE looked >= ? AND {PATH} = ?"
        return any(self._db.execute(query, (since, path)).fetchone() for path in paths)

    def files_without_session(self, agent: str, role: Role) -> list[File]:
        return files.select(self._db, "agent = ? AND session IS NULL AND role = ? AND present", agent, str(role))

    def has_host_evidence(self, since: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM spans WHERE end >= ?", (since,)).fetchone())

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
        """Returns the same as `mentioned_only`, for sessions that have side files and no main transcript."""
        query = (
            "SELECT agent, session, max(grown), min(id) FROM files WHERE (agent, session) IN"
            " (SELECT agent, session FROM files WHERE id >= ? AND grown < ?) GROUP BY agent, session"
            " HAVING min(role != 'transcript' OR instr(name, session || ?) > 0)"
            " AND max(role NOT IN ('state', 'unknown'))"
        )
        return self._db.execute(query, (since, before, f"/{SUBAGENT_FOLDER}/")).fetchall()

    def _bystanders(self, condition: str, *values: int) -> list[tuple[int, Bystanders]]:
        entries = self._db.execute(f"SELECT entry FROM bystanders WHERE {condition} ORDER BY entry", values).fetchall()
        bodies = [(entry, self._ledger.body(entry)) for (entry,) in entries]
        return [(entry, msgspec.json.decode(body, type=Bystanders)) for entry, body in bodies if body]
