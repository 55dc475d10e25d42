import random
from contextlib import closing

import pytest

from sentinel.ledger import writer as writer_module
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import StandIn, Writer
from sentinel.model.entries import Draft, Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import Hole
from tests.ledger.stores import A, B, C, bodies, data, every_byte, line, noise, tampering, verified

SECRET = noise("secret")


def test_a_secret_in_the_middle_of_a_chain_leaves_no_trace(store, writer):
    writer.append([data(line(1)), data(SECRET), data(line(2))])
    assert SECRET in every_byte(store)

    writer.erase([2], "a token")

    assert writer.scrubbed
    assert SECRET not in every_byte(store)
    assert bodies(store) == [line(1), None, line(2)]
    assert verified(store).erased == (2,)


def test_later_appends_are_not_packed_against_erased_bytes(store, writer):
    writer.append([data(line(1))])
    writer.erase([1], "asked")
    writer.append([data(line(2))])
    assert bodies(store) == [None, line(2)]


def test_no_salt_or_body_lingers_in_pages_that_were_rebalanced(store, writer):
    chance = random.Random(1)
    query = "SELECT entry, salt, data FROM bodies JOIN entries ON entry = number WHERE kind = 5"
    for _ in range(25):
        sizes = chance.choices([20, 60, 300, 1500], k=60)
        writer.append([data(line(size) + chance.randbytes(size), chance.choice([A, B, C])) for size in sizes])
        rows = writer.reader.db.execute(query).fetchall()
        doomed = chance.sample(rows, len(rows) // 3)

        writer.erase([number for number, _, _ in doomed], "asked")

        left = every_byte(store)
        assert [number for number, salt, packed in doomed if salt in left or packed in left] == []


def test_an_open_snapshot_delays_the_scrub_and_the_writer_says_so(store, writer):
    writer.append([data(SECRET)])
    with closing(Reader.open(store)) as reader, reader.snapshot():
        writer.erase([1], "a token")
        assert not writer.scrubbed
        assert reader.body(1) == SECRET

    writer.append([data(b"more")])

    assert writer.scrubbed
    assert SECRET not in every_byte(store)


def test_an_erasure_between_two_of_a_readers_queries_accuses_nobody(store, writer):
    writer.append([data(line(1)), data(line(2))])

    def erase_the_base(statement):
        if statement.endswith("entry = 1") and writer.size == 3:
            writer.erase([1], "asked")

    with closing(Reader.open(store)) as reader:
        reader.db.set_trace_callback(erase_the_base)
        assert reader.body(2) == line(2)
    assert verified(store).erased == (1,)


def test_a_large_erasure_spans_several_records(store, writer, monkeypatch):
    monkeypatch.setattr(writer_module, "_ERASED_PER_RECORD", 4)
    writer.append([data(line(number)) for number in range(10)])
    writer.erase(range(1, 11), "retention")
    assert len(bodies(store, Kind.ERASURE)) == 3
    assert verified(store).erased == tuple(range(1, 11))


@pytest.mark.parametrize("number", [0, 2, 3, -1], ids=["log", "file", "future", "negative"])
def test_the_ledgers_skeleton_cannot_be_erased(store, writer, number):
    writer.append([data(b"kept"), Draft(Kind.FILE, b"{}", A)])
    with pytest.raises(SentinelError, match=f"Entry {number} holds nothing"):
        writer.erase([1, number], "asked")
    assert bodies(store) == [b"kept"]


@pytest.mark.parametrize(
    "statement", ["DELETE FROM bodies WHERE entry = 2", f"UPDATE entries SET size = {2**40} WHERE number = 2"]
)
def test_a_hole_that_no_erasure_describes_is_not_read_as_nuls(store, writer, statement):
    writer.append([data(b"first", B), data(b"second")])
    writer.erase([1] if "DELETE" in statement else [2], "asked")
    with tampering(store) as db:
        db.execute(statement)
    with pytest.raises(Tampered, match="no erasure"):
        list(writer.reader.stream_bytes(A, 0, 6))


def test_a_stand_in_is_read_in_the_bodys_place_and_goes_when_that_is_erased_again(store, writer):
    writer.append([data(b"one " + SECRET + b" two")])
    writer.erase([], "secret", stand_ins=[StandIn(1, b"one " + bytes(len(SECRET)) + b" two", ((4, len(SECRET)),))])

    chunks = list(writer.reader.stream_bytes(A, 1, len(SECRET) + 5))
    assert [(type(chunk), len(chunk)) for chunk in chunks] == [(bytes, 3), (Hole, len(SECRET)), (bytes, 2)]
    assert (writer.reader.original(1), SECRET in every_byte(store)) == (None, False)

    writer.erase([1], "session")
    assert (writer.reader.body(1), verified(store).erased) == (None, (1, 2))


def test_a_stand_in_that_has_gone_is_tampering(store, writer):
    writer.append([data(b"ab")])
    writer.erase([], "secret", stand_ins=[StandIn(1, b"a\0", ((1, 1),))])
    with tampering(store) as db:
        db.execute("DELETE FROM bodies WHERE entry = 2")
    with pytest.raises(Tampered):
        bodies(store)


def test_only_the_very_bytes_that_were_not_kept_can_be_recovered_and_erasing_them_drops_their_salt(store, writer):
    writer.unkept = lambda _: [0]
    writer.append([data(SECRET)])
    assert SECRET not in every_byte(store)
    assert (writer.reader.proof(1)(SECRET), writer.reader.proof(1)(b"other")) == (True, False)

    writer.erase([], "recovered", stand_ins=[StandIn(1, SECRET[::-1])])
    with pytest.raises(Tampered, match="not what was sealed"):
        verified(store)

    writer.erase([1], "session")
    assert writer.reader.proof(1) is None
    assert verified(store).erased == (1, 2, 4)


def test_a_scrub_that_was_put_off_for_a_further_order_is_done_at_the_next_start(store, writer):
    writer.append([data(SECRET)])
    writer.erase([1], "secret", scrub="later")
    assert not writer.scrubbed
    writer.close()
    with closing(Writer.open(store)) as again:
        assert (again.scrubbed, SECRET in every_byte(store)) == (True, False)


def test_pages_that_were_used_again_before_the_scrub_keep_nothing_and_the_rest_is_whole(store, writer):
    chance, kept = random.Random(2), {}
    for _ in range(6):
        marker = chance.randbytes(16)
        first = writer.size
        for size in chance.choices([50, 3000, 4100, 9000, 200_000], k=30):
            kept[writer.size] = chance.randbytes(size)
            writer.append([data(kept[writer.size], A)])
        doomed = chance.sample(range(first, writer.size), 8)
        gone = [kept.pop(number) for number in doomed]
        writer.erase(doomed[1:], "asked", scrub="later")
        for size in (4100, 5000, 9000):
            kept[writer.size] = marker + chance.randbytes(size)
            writer.append([data(kept[writer.size], B)])
        writer.erase(doomed[:1], "asked")
        writer.append([data(b"more", C)])

        left = every_byte(store)
        assert not any(body[at : at + 16] in left for body in gone for at in range(0, len(body) - 16, 1999))
    assert {number: writer.reader.original(number) for number in kept} == kept
    assert writer.reader.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
