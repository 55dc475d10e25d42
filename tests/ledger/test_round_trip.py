"""What is sealed reads back exactly."""

import random
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentinel.ledger import packing
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import MAX_BODY, Draft, Kind
from sentinel.model.errors import Tampered
from sentinel.verify.ledger import verify
from tests.ledger.stores import A, B, C, anchored, bodies, checkpoint, data, entries, line, noise, quick, scratch

ZSTD_DICTIONARY_MAGIC = bytes.fromhex("37a430ec")
BODIES = st.one_of(
    st.binary(max_size=12),
    st.integers(0, 50).map(line),
    st.integers(0, 50).map(lambda number: ZSTD_DICTIONARY_MAGIC + line(number)),
    st.builds(noise, st.integers(0, 2), st.sampled_from([5000, packing.WINDOW - 1, packing.WINDOW, 300_000])),
)
DRAFTS = st.builds(Draft, st.sampled_from([Kind.DATA, Kind.DATA, Kind.HOST, Kind.RUN]), BODIES, st.sampled_from([A, B]))
STEPS = st.one_of(
    st.tuples(st.just("append"), st.lists(DRAFTS, min_size=1, max_size=12)),
    st.tuples(st.just("erase"), st.lists(st.integers(0, 100), min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["reopen", "new log"]), st.none()),
)


@quick(40)
@given(st.lists(STEPS, min_size=3, max_size=14))
def test_bodies_survive_reopenings_chains_erasures_and_new_logs(steps):
    sealed, erased, notes = {}, set(), []
    with scratch() as store:
        Writer.create(store)
        writer = Writer.open(store)
        with closing(Reader.open(store)) as follower:
            for step, argument in steps:
                if step == "append":
                    sealed.update(enumerate(argument, writer.size))
                    writer.append(argument)
                elif step == "erase":
                    erasable = [number for number, item in sealed.items() if item.kind != Kind.RUN]
                    chosen = [erasable[pick % len(erasable)] for pick in argument if erasable]
                    writer.erase(chosen, "asked")
                    erased.update(chosen)
                elif step == "reopen":
                    writer.close()
                    writer = Writer.open(store)
                else:
                    writer.start_log("asked")
                notes.append(checkpoint(writer))
                expected = {number: None if number in erased else item.body for number, item in sealed.items()}
                assert {number: follower.body(number) for number in sealed} == expected
        writer.close()

        assert anchored(store, notes)[-1] == writer.size
        with closing(Reader.open(store)) as reader:
            assert verify(reader).erased == tuple(sorted(erased))
            assert {number: reader.body(number) for number in reversed(sealed)} == expected
            for stream in (A, B):
                whole = b"".join(
                    bytes(len(item.body)) if number in erased else item.body
                    for number, item in sealed.items()
                    if (item.kind, item.stream) == (Kind.DATA, stream)
                )
                for start, end in [(0, len(whole)), (len(whole) // 3, len(whole) // 2)]:
                    assert b"".join(reader.stream_bytes(stream, start, end - start)) == whole[start:end]


def test_chains_past_their_length_limit_read_back_in_any_order(store, writer):
    lines = [line(number) for number in range(packing.MAX_CHAIN_LENGTH + 20)]
    writer.append([data(text) for text in lines])
    with closing(Reader.open(store)) as reader:
        for number in [packing.MAX_CHAIN_LENGTH, *random.Random(0).sample(range(1, len(lines)), 8), len(lines)]:
            assert reader.body(number) == lines[number - 1]
        assert verify(reader).entries == 1 + len(lines)


def test_more_live_streams_than_open_chains(store, writer):
    drafts = [data(line(number), noise(number % 100, 16)) for number in range(300)]
    writer.append(drafts)
    assert bodies(store) == [item.body for item in drafts]


def test_small_appends_are_packed_against_earlier_ones(writer):
    for number in range(20):
        writer.append([data(line(number))])
    (stored,) = writer.reader.db.execute("SELECT sum(length(data)) FROM bodies WHERE entry > 0").fetchone()
    assert stored < sum(len(packing.pack(line(number))[1]) for number in range(20)) / 2


def test_bodies_of_the_largest_size(store, writer):
    largest = [noise(1, MAX_BODY), *[bytes([value]) * MAX_BODY for value in range(10)]]
    writer.append([data(body) for body in largest])
    assert bodies(store) == largest
    assert verify(writer.reader).plain_bytes > len(largest) * MAX_BODY


@pytest.mark.parametrize("bad", [data(bytes(MAX_BODY + 1)), data(b"x", b"short")], ids=["too-large", "bad-stream"])
def test_a_refused_draft_leaves_the_writer_sound(store, writer, bad):
    with pytest.raises(ValueError, match=r"at most|16 bytes"):
        writer.append([data(line(1)), bad])
    writer.append([data(line(2))])
    assert bodies(store) == [line(2)]
    assert verify(writer.reader).entries == 2


def test_entries_carry_their_time_and_place(store):
    for moment in (1000, 500):
        with closing(Writer.open(store, lambda moment=moment: moment)) as writer:
            writer.append([data(b"abc"), Draft(Kind.FILE, b"{}", A), Draft(Kind.RUN, b"{}")])
    found = entries(store)[1:]
    assert [(entry.time, entry.position, entry.offset) for entry in found if entry.stream == A] == [
        (1000, 0, 0),
        (1000, 1, 3),
        (500, 2, 3),
        (500, 3, 6),
    ]
    assert [entry.position for entry in found if entry.kind == Kind.RUN] == [0, 1]


def test_entries_of_one_kind_come_in_either_order_across_pages(writer):
    writer.append([Draft(Kind.RUN if number % 2 else Kind.SKIP, b"{}") for number in range(1, 1200)])
    runs = list(range(1, 1200, 2))
    assert [entry.number for entry in writer.reader.of_kind(Kind.RUN)] == runs
    assert [entry.number for entry in writer.reader.of_kind(Kind.RUN, newest_first=True)] == runs[::-1]


def test_a_snapshot_holds_while_the_writer_goes_on(store, writer):
    with closing(Reader.open(store)) as reader:
        with reader.snapshot():
            writer.append([data(b"later")])
            assert verify(reader).entries == 1
        assert reader.size() == 2


@pytest.mark.parametrize("stream", [A, C])
def test_bytes_that_were_never_sealed_are_not_made_up(writer, stream):
    writer.append([data(b"abc")])
    with pytest.raises(Tampered, match="missing"):
        list(writer.reader.stream_bytes(stream, 0, 4))
