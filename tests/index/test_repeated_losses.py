"""A transcript that loses a record in every round."""

import json
import sqlite3
from contextlib import ExitStack, closing
from random import Random

import pytest
import zstandard
from msgspec.structs import replace

from sentinel.config.store import Store
from sentinel.daemon.startup import started
from sentinel.daemon.tasks import Tasks
from sentinel.detect import restored_files
from sentinel.detect.tampering import notices
from sentinel.index import database, findings, reconstruction, restores
from sentinel.index.builder import Builder
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.model import clock
from sentinel.model.entries import Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.runs import Horizon
from sentinel.scope.plan import Options
from tests.index.test_growth import python_steps, transcript

SESSION = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"
LINES = f".claude/projects/-work-shop/{SESSION}.jsonl"
DOCUMENT = ".gemini/tmp/shop/chats/session-2026-01-05T10-00-0199aaaa.json"
COMPRESSED = f".codex/sessions/2026/01/05/rollout-2026-01-05T10-00-00-{SESSION}.jsonl.zst"


def content_of(name, records):
    if name == DOCUMENT:
        messages = [{"id": each[0], "type": "user", "content": each} for each in records]
        return json.dumps({"sessionId": SESSION, "messages": messages}).encode()
    plain = b"".join(transcript(each)[:9] + b"\n" if each == "torn" else transcript(each) for each in records)
    return zstandard.compress(plain) if name == COMPRESSED else plain


class Rounds:
    """A store whose rounds are run by hand, each as if by a new worker."""

    def __init__(self, cleanup, store, home):
        self.home, self.store = home, store
        self.parts = cleanup.enter_context(started(Options(Store.at(store), home=home.path), Tasks(), live=False))
        self.ledger = self.parts.writer.reader
        self.db = cleanup.enter_context(closing(database.writable(store, self.ledger)))
        self.builder = cleanup.enter_context(closing(Builder(self.db, self.ledger)))

    def put(self, name, content):
        self.home.folder((self.home / name).parent)
        self.home.replace(name, content)

    def begin(self):
        self.parts.files.mirror.rescan()
        while self.parts.files.behind:
            self.parts.writer.append(self.parts.files.take())
        self.builder.catch_up(self.ledger.size())
        horizon = Horizon(self.ledger.size(), clock.now(), complete=True, final=True)
        return Round(Record(self.db, self.ledger), 0, horizon, lambda *_: None)

    def judge(self, *, counted=False):
        """Returns the steps of Python and of SQLite that it took, and whether it saw a restore."""
        round, steps = self.begin(), []
        self.db.set_progress_handler(lambda: steps.append(1), 10)
        python = python_steps(lambda: notices.rule(round)) if counted else notices.rule(round)
        self.db.set_progress_handler(None, 0)
        self.parts.writer.append(round.drafts)
        return python, len(steps), any(restored_files.EXPLANATION.encode() in each.body for each in round.drafts)


@pytest.fixture
def rounds(tmp_path, home, monkeypatch):
    """Its limits are low, so that a few versions count as many."""
    monkeypatch.setattr("sentinel.index.files._MANY_GENERATIONS", 4)
    monkeypatch.setattr("sentinel.index.round.LISTED", 1)
    monkeypatch.setattr(restores, "_FEW_SMALL_VERSIONS", 1)
    monkeypatch.setattr(restores, "_REMEMBERED", 4)
    for module in (restores, reconstruction):
        monkeypatch.setattr(module, "TRIED", 2)
    for folder in (".claude", ".gemini", ".codex"):
        home.folder(folder)
    with ExitStack() as cleanup:
        yield Rounds(cleanup, tmp_path / "own", home)


def changed(number):
    return ["A", f"B{number:02}", "C"]


# The file, its records at first, and its records in each round.
PATTERNS = {
    "changed": (LINES, "ABC", changed),
    "a document": (DOCUMENT, "ABC", changed),
    "compressed": (COMPRESSED, "ABC", changed),
    "only inserted": (LINES, "AC", changed),
    "among housekeeping": (LINES, "ABC", lambda n: [*changed(n // 2), *["torn"][n % 2 :]]),
    "restored each time": (LINES, "ABC", lambda n: "ABC" if n % 2 else "AC"),
    "swapped": (LINES, "ABCD", lambda n: "ABCD" if n % 2 else "ACBD"),
    "cut and written on": (LINES, "ABC", lambda n: ["A", chr(ord("a") + n)]),
    "after a move": (LINES, "ABC", changed),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_round_costs_no_more_for_the_versions_before_it_and_a_restore_is_still_told(rounds, pattern):
    name, first, records = PATTERNS[pattern]
    rounds.put(name, content_of(name, first))
    rounds.judge()
    costs = []
    for number in range(23):
        if pattern == "after a move" and number == 2:
            rounds.put(moved := name.replace("-shop", "-moved"), (rounds.home / name).read_bytes())
            rounds.judge()
            (rounds.home / name).unlink()
            rounds.judge()
            rounds.put(name, (rounds.home / moved).read_bytes())
        rounds.put(name, content_of(name, records(number)))
        costs.append(rounds.judge(counted=number in (12, 22)))
    # To list one more version takes over 50 steps of Python and 3 of these of SQLite.
    assert costs[22][0] < costs[12][0] + 100
    assert costs[22][1] < costs[12][1] + 10

    record = rounds.begin().record
    thread = record.threads.of_file(record.files_at(record.locate(str(rounds.home / name)))[-1].id)
    rounds.put(name, b"".join(reconstruction.reconstruct(thread).chunks()))
    assert rounds.judge()[2] or name != LINES


@pytest.mark.parametrize(("name", "seed"), [(LINES, 0), (LINES, 1), (LINES, 2), (DOCUMENT, 3), (COMPRESSED, 4)])
def test_going_on_from_an_earlier_round_gives_the_answers_of_aligning_all_versions(rounds, name, seed):
    random, past, thread = Random(seed), [[*"ABCD"]], None
    rounds.put(name, content_of(name, past[0]))
    rounds.begin()
    for number in range(24):
        records, choice = [*random.choice(past if random.random() < 0.2 else past[-1:])], random.random()
        at = random.randrange(len(records) + 1)
        new = random.choice([[], [f"B{number}"], [chr(70 + number)], ["torn"], records[:1], records[at : at + 2][::-1]])
        records[at : at + random.randrange(3)] = new
        past.append(records)
        if choice < 0.2 and thread:
            rounds.put(name, b"".join(reconstruction.reconstruct(thread).chunks()))
        elif choice < 0.3:
            (rounds.home / name).unlink(missing_ok=True)
        elif choice < 0.4 and name.endswith(".jsonl"):
            (rounds.home / name).unlink(missing_ok=True)
            rounds.begin()
            rounds.put(name := name.replace("-work", "-work-more"), content_of(name, records))
        else:
            rounds.put(name, content_of(name, records))
        record = rounds.begin().record
        thread = record.threads.of_file(rounds.db.execute("SELECT max(id) FROM files").fetchone()[0])
        for place in {len(thread.versions) - 1, random.randrange(len(thread.versions))}:
            for wholly in (False, True):
                expected = reconstruction.restores(thread, place, wholly=wholly)
                assert record.restores.is_restore(thread.versions[place], wholly=wholly) == expected, (number, place)
        for notice in record.unruled(9) if random.random() < 0.7 else ():
            severity = Severity.INFO if random.random() < 0.3 else Severity.WARNING
            about = (notice.entry,), thread.file.agent.name, (thread.file.session,)
            finding = Finding(str(notice.entry), "transcript-rewritten", severity, notice.time, "", *about)
            rounds.parts.writer.append([draft(Kind.FINDING, Ruling(finding, (notice.entry,)))])


def test_what_is_written_to_a_file_that_was_replaced_belongs_in_a_restore(rounds):
    rounds.put(LINES, transcript(*"AC"))
    rounds.judge()
    with (rounds.home / LINES).open("a+b", buffering=0) as replaced:
        for number in range(5):
            rounds.put(LINES, transcript(*changed(number)))
            rounds.judge()
        replaced.write(transcript("D"))
        tracked = rounds.parts.files.mirror._files.by_path[str(rounds.home / LINES)]
        list(tracked.extend(replaced.fileno(), 1, clock.now()))  # as the daemon does with a file that it holds open
        rounds.put(LINES, transcript(*"AC"))
        assert not rounds.judge()[2]
    rounds.put(LINES, transcript(*"ABC"))
    rounds.judge()
    rounds.put(LINES, transcript(*"ACD"))
    assert rounds.judge()[2]


def overwrite(path):
    path.write_bytes(b"damage" * 1000)


def change_a_digest(path):
    digest = reconstruction.mark_of(transcript("A").rstrip())
    assert digest in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(digest, bytes(len(digest))))


def change_a_type(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE alignments SET body = 7")


@pytest.mark.parametrize("damage", [overwrite, change_a_digest, change_a_type])
def test_the_alignments_that_were_kept_can_be_damaged(rounds, damage):
    for number in range(5):
        rounds.put(LINES, transcript(*changed(number)))
        rounds.judge()
    assert (rounds.store / restores.FILE_NAME).stat().st_size
    damage(rounds.store / restores.FILE_NAME)
    rounds.put(LINES, transcript(*changed(0)))
    assert rounds.judge()[2]


def test_a_restore_is_told_after_an_early_change_has_ceased_to_count_as_harmless(rounds):
    def rewrite(records):
        rounds.put(LINES, transcript(*records))
        record = rounds.begin().record
        return record, record.threads.of_session(SESSION)[0]

    rewrite("ABCDEF")
    for records in ("ACDEF", "ADEF", "AEF", "AF"):
        record, thread = rewrite(records)
        assert not record.restores.is_restore(thread.versions[-1], wholly=True)
        (notice,) = record.unruled(9)
        about = (notice.entry,), thread.file.agent.name, (SESSION,)
        finding = Finding(records, "transcript-rewritten", Severity.INFO, notice.time, "", *about)
        rounds.parts.writer.append([draft(Kind.FINDING, Ruling(finding, (notice.entry,)))])
    (first,) = findings.select(rounds.db, "key = 'ACDEF'")
    rounds.parts.writer.append([draft(Kind.FINDING, Ruling(replace(first.finding, severity=Severity.WARNING)))])

    record, thread = rewrite("ABF")
    assert b"".join(reconstruction.reconstruct(thread.before(-1)).chunks()) == transcript(*"ABF")
    assert record.restores.is_restore(thread.versions[-1], wholly=True)


def test_an_alignment_that_was_kept_for_another_ledger_is_not_used(rounds, tmp_path):
    for number in range(5):
        rounds.put(LINES, transcript(*changed(number)))
        rounds.judge()
    with ExitStack() as cleanup:
        rounds.put(LINES, transcript(*changed(50)))
        other = Rounds(cleanup, tmp_path / "other", rounds.home)
        for number in range(50, 55):
            other.put(LINES, transcript(*changed(number)))
            other.judge()
        (other.store / restores.FILE_NAME).write_bytes((rounds.store / restores.FILE_NAME).read_bytes())
        other.put(LINES, transcript(*changed(0)))
        assert not other.judge()[2]
