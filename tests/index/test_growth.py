"""Counts work at a size and at four times it."""

import re
import sqlite3
import sys
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import groupby, pairwise
from random import Random
from types import SimpleNamespace

import pytest

from sentinel.agents.base import Place, Role
from sentinel.index import schema
from sentinel.index.parsing import Change, Parser, Position, Step
from sentinel.index.reconstruction import reconstruct
from sentinel.index.witnessed_calls import Witnesses
from sentinel.index.workplaces import Workplaces
from sentinel.model.calls import Cause
from sentinel.model.clock import HOUR, MINUTE, SECOND
from sentinel.model.entries import Entry, Kind
from sentinel.model.files import FileHistory, Location
from sentinel.model.findings import Severity
from sentinel.model.runs import Limits
from sentinel.shell.unparsed import NAMING_PARTS
from tests.agents.test_gemini_cli import GEMINI, HEADER, ran, said
from tests.index.test_blocks import thread_of
from tests.simulator import lines


def transcript(*names):
    return lines(*({"type": "user", "uuid": name[0], "text": name} for name in names))


def with_housekeeping(contents, explained):
    thread = thread_of(Random(0), contents)
    versions = (
        replace(each, cause=Cause("rewritten", severity=Severity.INFO) if explained(n) else each.cause)
        for n, each in enumerate(thread.versions[1:], 1)
    )
    return replace(thread, versions=(replace(thread.versions[0], cause=None), *versions))


def python_steps(work):
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(before)
    return steps


@pytest.mark.parametrize("first", ["AC", "ABC"], ids=["inserted", "changed"])
def test_many_rewrites_among_housekeeping_cost_linear_work(first):
    def cost(size):
        contents = [transcript(*first), *(transcript("A", f"B{n}", "C") for n in range(size))]
        thread = with_housekeeping(contents, lambda n: n % 3 == 0 and first == "ABC")
        return python_steps(lambda: reconstruct(thread))

    assert cost(120) < 4.5 * cost(30)


def test_a_shuffled_generation_does_not_unpack_a_body_for_each_record():
    stream, bodies = Random(0).randbytes(4 << 20), []

    def stream_bytes(_, offset, length):
        bodies.append(offset >> 20)
        yield stream[offset : offset + length]

    history, offsets = FileHistory(b"", Location("", "", "")), Random(0).sample(range(0, len(stream), 1024), 4096)
    for offset in offsets:
        history.generations[0].extend(offset, 1024)
    read = b"".join(history.read(SimpleNamespace(stream_bytes=stream_bytes), 1))
    assert read == b"".join(stream[offset : offset + 1024] for offset in offsets)
    assert len(list(groupby(bodies))) <= 16


def sqlite_steps(fill, work, size):
    with closing(sqlite3.connect(":memory:")) as db:
        schema.create(db)
        fill(db, size)
        steps = []
        db.set_progress_handler(lambda: steps.append(1), 20)
        work(db, size)
    return len(steps)


def test_each_of_many_scripts_is_found_without_reading_all_calls():
    def fill(db, size):
        db.execute("INSERT INTO files (id) VALUES (1)")
        rows = [
            (n + 1, f"cd /a; echo > b/s{n}+.sh" if n % 2 else None, None if n % 2 else f"/a/s{n}+.sh")
            for n in range(size)
        ]
        db.executemany("INSERT INTO calls (number, command, paths, file, time, typed) VALUES (?, ?, ?, 1, 1, 0)", rows)

    def work(db, size):
        for name in (f"s{n}+.sh" for n in range(size)):
            (act,) = Workplaces(db).calls_with_name(name, re.compile(re.escape(name)), NAMING_PARTS)
            assert (act.command or act.paths[0]).endswith(name)

    assert sqlite_steps(fill, work, 240) < 5 * sqlite_steps(fill, work, 60)


def test_the_calls_of_one_moment_are_found_without_reading_all_later_ones():
    def fill(db, size):
        spans = [(0, 9 * HOUR), (0, schema.FOREVER), *((n * MINUTE, n * MINUTE + SECOND) for n in range(size))]
        db.executemany("INSERT INTO witnessed (time, ended) VALUES (?, ?)", spans)

    def work(db, size):
        for time in range(0, size * MINUTE, MINUTE):
            found = sorted(each.ended for each in Witnesses(db, None).during(time, time + SECOND))
            assert found == [time + SECOND, 9 * HOUR, schema.FOREVER]

    assert sqlite_steps(fill, work, 240) < 5 * sqlite_steps(fill, work, 60)


GEMINI_EDITS = {
    "the first call": lambda n, _: {"$patch": {"removeIds": [f"m-c{n}"]}},
    "the last call": lambda n, size: {"$patch": {"removeIds": [f"m-c{size - 1 - n}"]}},
    "the last turn but its reply": lambda n, size: {
        "$patch": {"removeIds": [f"p{size - 1 - n}", f"m-c{size - 1 - n}"]}
    },
    "a rewind": lambda n, size: {"$rewindTo": f"p{size - 1 - n}"},
    "a message again": lambda n, _: said(f"m-c{n}", "gemini", "Nothing."),
}


@pytest.mark.parametrize("status", ["success", "scheduled"])
@pytest.mark.parametrize("edit", GEMINI_EDITS)
def test_appended_edits_that_hide_calls_one_by_one_cost_linear_work(edit, status):
    def cost(size):
        rows, memory = [HEADER], {}
        for n in range(size):
            prompts = [said(f"p{n}", "user", "Go on.")] if status == "success" or not n else []
            rows += [*prompts, ran(f"c{n}", status=status), said(f"r{n}", "gemini", "Done.")]
        rows += [GEMINI_EDITS[edit](n, size) for n in range(size)]
        return python_steps(lambda: [GEMINI.read(lines(row), memory) for row in rows])

    assert cost(60) < 4.1 * cost(15)


def test_a_turn_of_shuffled_copies_reads_their_bodies_in_order():
    records, places = [transcript(f"{n:03}") for n in range(100)], []
    stream, length = b"".join(records), len(records[0])

    def stream_bytes(_, offset, size):
        places.append(offset)
        yield stream[offset : offset + size]

    history = FileHistory(b"", Location("", "", ""))
    for number in Random(0).sample(range(100), 100):
        history.generations[0].extend(number * length, length)
    ledger = SimpleNamespace(
        stream_bytes=stream_bytes, jumping=nullcontext, head=lambda n: Entry(n, Kind.FILE, 1, b"", 0, 0, 0, None)
    )
    file = SimpleNamespace(history=history, agent=GEMINI, place=Place(Role.TRANSCRIPT))
    steps = [Step(n, Change.GROWN, 1, n * length, length, first=False) for n in range(1, 101)]
    parser = Parser(ledger, Limits(), lambda _: Position())

    assert len(list(parser.turn(file, steps, 1 << 20, linked=True))) == parser.position(1).line == 100
    assert sum(one > other for one, other in pairwise(places)) <= 3
