"""A long transcript that is taken in blocks has the history that it has record by record."""

import json
from random import Random
from types import SimpleNamespace

import pytest

from sentinel.index import blocks, history
from sentinel.index.files import File
from sentinel.index.history import Bulk, Thread, Version
from sentinel.model.calls import Cause
from sentinel.model.files import FileHistory, Location
from sentinel.model.runs import Limits


def thread_of(random, contents):
    """None stands for a deletion. The bytes come in chunks of odd sizes."""
    sealed = b"".join(filter(None, contents))
    size = random.randrange(50, 3000)

    def stream_bytes(_, start, length):
        return (sealed[at : min(at + size, start + length)] for at in range(start, start + length, size))

    source = SimpleNamespace(stream_bytes=stream_bytes)
    file = File(
        0, FileHistory(random.randbytes(16), Location("claude-code", ".claude", "projects/p/s.jsonl")), *[0] * 6
    )
    versions, past = [], file.history
    for content in contents:
        if versions and content is not None:
            past.generations.append(type(past.generations[0])())
            past.growing += 1
        past.advance(past.sealed + len(content or b""))
        chunks = None if content is None else lambda number=past.growing: past.read(source, number)
        versions.append(Version(file, past.growing, chunks, Cause("rewritten", str(len(versions))), 0, source))
    return Thread(tuple(versions), Limits())


def changed(random, lines, new):
    at, far = random.randrange(len(lines) + 1), random.randrange(len(lines) + 1)
    count = random.choice([1, 3, 60])
    before, these, after = lines[:at], lines[at : at + count], lines[at + count :]
    return random.choice(
        [
            before,
            before + new(count),
            before + after,
            before + after + new(150),
            before + new(count) + these + after,
            before + new(len(these)) + after,
            before + [each.replace(b"said", b"lied") for each in these] + after,
            before + [each.replace(b"said", b"lied") for each in lines[far : far + 1]],
            (before + after)[:far] + these + (before + after)[far:],
        ]
    )


@pytest.mark.parametrize("key", ["uuid", "timestamp"])
def test_blocks_change_nothing_in_a_history(monkeypatch, key):
    monkeypatch.setattr(blocks, "_LINES", 6)
    unread = 0
    for seed in range(16):
        random = Random(seed)

        def new(count, random=random):
            rows = ({key: random.randbytes(8).hex(), "text": "said"} for _ in range(count))
            return [json.dumps(row).encode() + (b"\r\n\n" if random.random() < 0.02 else b"\n") for row in rows]

        versions = [new(200)]
        for _ in range(random.randrange(1, 4)):
            versions.append(changed(random, random.choice(versions[-2:]), new))
        contents = [*map(b"".join, versions), *[None] * (seed % 5 == 0)]
        told = []
        for least in (0, 1 << 30):
            monkeypatch.setattr(history, "LONG", least)
            thread = thread_of(random, contents)
            unread += sum(part.block.records for part in thread.outline() if isinstance(part, Bulk))
            told.append(
                [(e.record, e.version.generation, e.line, e.fate, e.cause, e.arrived) for e in thread.history()]
            )
        assert told[0] == told[1], seed
    assert unread > 1000


@pytest.mark.parametrize("seed", range(40))
def test_a_version_is_cut_alike_whether_or_not_an_earlier_one_lends_its_blocks(seed, monkeypatch):
    monkeypatch.setattr(blocks, "_LINES", 3)
    random, read_bytes = Random(seed), []
    stream = b"".join(b'{"n": %d}\n' % number + b"\n" * (number % 11 == 0) for number in range(400))

    def some_ranges():
        """They may overlap, and begin and end within lines."""
        starts = [0, *(random.randrange(len(stream) - 1000) for _ in range(random.randrange(4)))]
        return [(start, random.randrange(200, 1000)) for start in starts]

    def content(ranges):
        return b"".join(stream[start : start + length] for start, length in ranges)

    def read(start, end):
        read_bytes.append(len(piece := content(later)[start:end]))
        return [piece]

    earlier, later = some_ranges(), some_ranges()
    lent = blocks.placed(earlier, blocks.cut([content(earlier)]))
    assert blocks.cut_like(read, later, lent) == blocks.cut([content(later)])
    assert sum(read_bytes) < len(content(later))
