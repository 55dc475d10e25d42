"""Updates the index's tables after an erasure, at a cost in proportion to what was erased.

The rows that the erased entries can have shaped are derived again in a scratch index, by the builder itself, and take
the place of the old ones. The result equals an index that is built anew, but for the numbers of calls and spans.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from heapq import merge
from itertools import chain, count
from pathlib import Path

from msgspec.structs import replace

from sentinel.agents.transcript_paths import words_for
from sentinel.index import erasing_host, file_counts, findings, overview, schema, scrubbing
from sentinel.index.builder import Builder
from sentinel.index.notices import What
from sentinel.index.rulings import decode_ruling
from sentinel.index.table_copy import column, copy_renumbered, copy_rows, execute
from sentinel.ledger.erasures import CHANGES, decode_erasure
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import Tampered
from sentinel.model.runs import Started, decode_run_record
from sentinel.model.witness import stream_of

FILE_TABLES = (
    *("generations", "unparsed", "backlog", "unknowns", "notices", "prompts", "titles", "holes", "reports"),
    *("turn_ends", "versions", "workplaces", "ties"),
)
REPORT_TABLES = ("witnessed", "signals", "witness_gaps", "listening", "gone", "configurations")
# These kinds are few, so all of a kind are read again. Each has its tables, and its notices.
TABLES_BY_KIND = {
    Kind.FINDING: (("findings", "acks"), None),
    Kind.OPERATOR: (("operators", "acks"), What.ENROLLED),
    Kind.SKIP: (("skips",), What.SKIPPED),
    Kind.MEMORY: (("policies", "projects", "checks"), None),
}
_SHAPING_ALL = (Kind.PARSING, Kind.SPANS)  # they hold none of a user's text
# The files from which one without a header took its session's id.
_NAMING = (
    "SELECT g.id FROM files f JOIN files g ON g.session = f.session WHERE f.id IN ? AND f.role = 'transcript'"
    " AND NOT f.named AND g.named AND NOT instr(f.name, f.session)"
)
_HISTORIES = "SELECT id FROM files WHERE role = 'history'"
_REPORTED = "SELECT DISTINCT session FROM witnessed WHERE entry > ?"


@dataclass
class _Slice:
    """The part of the index that is derived again. Its rows depend on no entry outside it, and the reverse."""

    files: set[int] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)  # of calls, and of sessions that a history mentions
    launches: set[str] = field(default_factory=set)  # that erased verdicts name
    witnesses: set[bytes] = field(default_factory=set)  # streams

    @property
    def size(self) -> int:
        return len(self.files) + len(self.ids) + len(self.launches) + len(self.witnesses)


def update(store: Path, ledger: Reader) -> bool:
    """Updates the index in one transaction, so that a kill leaves it as it was. False if it must be rebuilt."""
    try:
        with ledger.snapshot(), closing(sqlite3.connect(store / schema.FILE_NAME, isolation_level=None)) as db:
            for pragma in ("trusted_schema = OFF", "temp_store = MEMORY", "secure_delete = FAST"):
                db.execute(f"PRAGMA {pragma}")
            before, last = scrubbing.mark_of(db), ledger.last_erasure()
            if before > last or not (work := _Update(db, ledger, before)).is_possible:
                return False
            scrubbing.expect_erasure(store, db, work.files, before, last)
            with db:
                db.execute("BEGIN IMMEDIATE")
                work.apply()
                scrubbing.mark(db, last)
    except Tampered:
        raise
    except Exception:  # A full disk, damage, or an entry that a parser fails on. A rebuild copes with each.
        return False
    return True


def _without_folders(run: object) -> object:
    return replace(run, home="", homes=None, bases=(), excluded=(), notes=()) if isinstance(run, Started) else run


class _Update:
    def __init__(self, db: sqlite3.Connection, ledger: Reader, after: int) -> None:
        """Takes in the erasures that were sealed after the entry `after`."""
        self._db, self._ledger = db, ledger
        (self._upto,) = db.execute("SELECT upto FROM progress").fetchone()
        erasures = (each for each in ledger.of_kind(Kind.ERASURE, after=after) if each.stream == CHANGES)
        numbers = {number for each in erasures for number, _ in decode_erasure(each).entries if number < self._upto}
        self._erased: defaultdict[int, list[int]] = defaultdict(list)
        streams: defaultdict[int, set[bytes]] = defaultdict(set)
        for entry in filter(None, map(ledger.head, sorted(numbers))):
            self._erased[entry.kind].append(entry.number)
            streams[entry.kind].add(entry.stream)
        query = "SELECT id FROM files WHERE stream = ?"
        self.files = {n for each in streams[Kind.DATA] | streams[Kind.FILE] for (n,) in db.execute(query, (each,))}
        self._slice = _Slice(self.files.copy(), witnesses=streams[Kind.WITNESS])
        held = "SELECT entry, body FROM runs WHERE entry IN ?"
        self._runs = {
            number: (decode_run_record(body), decode_run_record(ledger.body(number) or b""))
            for number, body in execute(db, held, self._erased[Kind.RUN])
        }
        self._changed = set(self._files_of_cut_findings())

    @property
    def is_possible(self) -> bool:
        """False if the index has failed on an entry, or an erasure changed how files are parsed: any row may differ."""
        failed = self._db.execute("SELECT 1 FROM notices WHERE what = ?", (str(What.UNINDEXED),)).fetchone()
        are_alike = all(_without_folders(old) == _without_folders(new) for old, new in self._runs.values())
        return not failed and are_alike and not any(self._erased[kind] for kind in _SHAPING_ALL)

    def _replace_runs(self) -> None:
        """Takes in the records of runs whose folders' names lost text, and adds what depends on those to the slice."""
        db = self._db
        for number, (old, new) in self._runs.items():
            db.execute("UPDATE runs SET body = ? WHERE entry = ?", (self._ledger.body(number), number))
            if isinstance(old, Started) and isinstance(new, Started):
                if old.excluded != new.excluded:  # a history's mentions of those projects are left out
                    self._slice.files.update(file for (file,) in db.execute(_HISTORIES))
                if words_for(old) != words_for(new):  # a reported call that names a watched folder is suspect
                    self._slice.witnesses.update(stream_of(each) for (each,) in db.execute(_REPORTED, (number,)))

    def apply(self) -> None:
        """Derives the slice again and puts its rows in place, within the caller's transaction."""
        self._replace_runs()
        while True:
            self._close_slice()
            with closing(schema.temporary()) as derived:
                self._derive(derived)
                # Recovered bytes, and records that lost their first holder, can tie further files in.
                size = self._slice.size
                self._widen(derived)
                self._close_slice()
                if self._slice.size == size:
                    self._copy(derived)
                    break
        erasing_host.update(self._db, self._ledger, self._erased[Kind.HOST], self._upto)

    def _close_slice(self) -> None:
        size = None
        while size != self._slice.size:
            size = self._slice.size
            self._widen(self._db)

    def _widen(self, db: sqlite3.Connection) -> None:
        """Adds to the slice what `db` links to it. Files bear on each other only through the ids that they share."""
        part = self._slice
        part.files |= column(db, _NAMING, part.files)
        if self._has_subjects:
            part.files |= self._changed
        part.files |= column(db, "SELECT file FROM versions WHERE ruled IN ?", self._erased[Kind.MEMORY])
        part.launches |= column(db, "SELECT launch FROM verdict_entries WHERE entry IN ?", self._erased[Kind.VERDICT])
        part.ids |= column(db, "SELECT id FROM verdict_entries WHERE entry IN ?", self._erased[Kind.VERDICT])
        for ids in ("calls c", "ties c", "copies c CROSS JOIN calls ON number = call"):
            part.ids |= column(db, f"SELECT id FROM {ids} WHERE c.file IN ?", part.files)
        for table in ("calls", "ties"):
            part.files |= column(db, f"SELECT file FROM {table} WHERE id IN ?", part.ids)
        holders = "SELECT file FROM copies WHERE call IN (SELECT number FROM calls WHERE id IN ?)"
        part.files |= column(db, holders, part.ids)
        # A report may give a signal of another session, such as its subagent's.
        reports = self._reports()
        sessions = column(db, "SELECT session FROM signals WHERE entry IN ?", reports)
        sessions |= column(db, "SELECT session FROM witnessed WHERE entry IN ?", reports)
        others = column(db, "SELECT entry FROM signals WHERE session IN ?", sessions)
        others |= column(db, "SELECT entry FROM witnessed WHERE session IN ?", sessions)
        part.witnesses.update(map(stream_of, sessions), (each.stream for each in self._heads(others - reports)))

    @property
    def _has_subjects(self) -> bool:
        return bool(self._erased[Kind.FINDING]) or not self._changed.isdisjoint(self._slice.files)

    def _files_of_cut_findings(self) -> Iterator[int]:
        """The files of the findings whose list of sessions was cut short. Their subjects come from these files."""
        for entry in self._ledger.between(Kind.FINDING, 0, self._upto):
            ruling = decode_ruling(entry.body or b"")
            if ruling.finding and findings.is_cut(ruling.finding.sessions):
                yield from column(self._db, "SELECT file FROM notices WHERE entry IN ?", ruling.changes)

    def _reports(self) -> set[int]:
        return self._in_streams(self._slice.witnesses)

    def _in_streams(self, streams: Iterable[bytes]) -> set[int]:
        return {leaf.number for each in streams for leaf in self._ledger.leaves_of(each) if leaf.number < self._upto}

    def _heads(self, numbers: Collection[int]) -> Iterator[Entry]:
        return filter(None, map(self._ledger.head, sorted(numbers)))

    def _derive(self, derived: sqlite3.Connection) -> None:
        db, part = self._db, self._slice
        numbers = self._in_streams(column(db, "SELECT stream FROM files WHERE id IN ?", part.files)) | self._reports()
        numbers.update(self._erased[Kind.VERDICT], self._erased[Kind.PROCESSES])
        numbers |= column(db, "SELECT entry FROM verdict_entries WHERE id IN ?", part.ids)
        numbers |= column(db, "SELECT entry FROM verdict_entries WHERE launch IN ?", part.launches)
        # These say how files were parsed at each time.
        terms = "SELECT entry FROM runs WHERE what = 'started' UNION ALL SELECT entry FROM listening"
        numbers.update(number for (number,) in db.execute(terms))
        kinds = [Kind.PARSING, Kind.FINDING, Kind.OPERATOR, *filter(self._erased.get, (Kind.SKIP, Kind.MEMORY))]
        if Kind.MEMORY not in kinds and column(db, "SELECT file FROM versions WHERE file IN ?", part.files):
            kinds.append(Kind.MEMORY)
        entries = merge(
            (each for each in self._heads(numbers) if each.kind not in kinds),
            *map(self._ledger.of_kind, kinds),
            key=lambda each: each.number,
        )
        with closing(Builder(derived, self._ledger, excerpt=True)) as builder:
            builder.take(each for each in entries if each.number < self._upto)

    def _copy(self, derived: sqlite3.Connection) -> None:
        db, part, reports = self._db, self._slice, self._reports()

        def copy(table: str, condition: str = "1", values: Collection[object] = ()) -> None:
            copy_rows(derived, db, table, condition, values)

        for file, *belonging in derived.execute("SELECT id, agent, session, role FROM files"):
            file_counts.update(db, file, tuple(belonging))
            copy("files", f"id = {file}")
        for table in FILE_TABLES:
            copy(table, "file IN ?", part.files)
        for table in REPORT_TABLES:
            copy(table, "entry IN ?", reports)
        for kind, (tables, what) in TABLES_BY_KIND.items():
            for table in tables if self._erased[kind] else ():
                copy(table)
            if what and self._erased[kind]:
                copy("notices", f"what = '{what}'")
        if self._has_subjects:
            copy("subjects")
        copy("mentions", "session IN ?", part.ids)
        copy("orphans", "id IN ?", part.ids)
        copy("unclaimed", "launch IN ?", part.launches)
        copy("bystanders", "entry IN ?", self._erased[Kind.PROCESSES])
        copy("verdict_entries", "entry IN ?", self._erased[Kind.VERDICT])
        claims = self._copy_calls(derived) | column(db, "SELECT number FROM witnessed WHERE entry IN ?", reports)
        claim = "UPDATE witnessed SET claimed = EXISTS (SELECT 1 FROM verdicts WHERE report = witnessed.number)"
        execute(db, f"{claim} WHERE number IN ?", claims)

    def _copy_calls(self, derived: sqlite3.Connection) -> set[int]:
        """Replaces the slice's calls, and returns the reports that their old or new verdicts claim."""
        db = self._db
        old = column(db, "SELECT number FROM calls WHERE file IN ?", self._slice.files)
        (last,) = db.execute("SELECT coalesce(max(number), 0) FROM calls").fetchone()
        # The calls keep their order, and about their place among the others.
        new = (number for (number,) in derived.execute("SELECT number FROM calls ORDER BY number").fetchall())
        numbers = dict(zip(new, chain(sorted(old), count(last + 1)), strict=False))
        both, claimed = {*old, *numbers.values()}, "SELECT report FROM verdicts WHERE call IN ?"
        claims = column(db, claimed, old)
        for table, name in schema.NUMBERED["calls"].items():
            execute(db, f"DELETE FROM {table} WHERE {name} IN ?", old)
            copy_renumbered(derived, db, table, name, numbers)
        overview.count_again(db, both)
        return claims | column(db, claimed, both)
