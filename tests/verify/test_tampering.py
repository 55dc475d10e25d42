"""Whatever is done to the file, `verify` raises Tampered, or the store still says exactly what it said."""

import sqlite3
from contextlib import closing, suppress

import pytest
import zstandard
from hypothesis import assume, given
from hypothesis import strategies as st

from sentinel.ledger import packing
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import MAX_BODY, Draft, Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.verify.ledger import verify
from tests.ledger.stores import A, B, C, data, entries, quick, scratch, tampering, verified

KEYS = {"entries": "number", "bodies": "entry", "streams": "number", "logs": "first", "nodes": "log, level, position"}
ODD_VALUES = [None, -1, 2**63 - 1, -(2**63), 1.5, float("inf"), "", "x" * 16, "x" * 32, b"", bytes(16), bytes(32)]
USER_VERSION = range(60, 64)  # raising it makes a store of a newer format, about which nothing can be told


def table_rows(db, table):
    cursor = db.execute(f"SELECT * FROM {table} ORDER BY {KEYS[table]}")
    return [column[0] for column in cursor.description], [list(row) for row in cursor]


def replace_rows(db, table, rows):
    db.execute(f"DELETE FROM {table}")
    for row in rows:
        db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def near(value):
    if isinstance(value, int):
        return [value - 1, value + 1]
    if isinstance(value, str):
        return [value[:-1], value + "— x AAAAAAAA\n", value.swapcase(), value.encode()]
    if value:
        return [value[:-1], value + b"\0", value[:-1] + bytes([value[-1] ^ 1]), bytes([value[0] ^ 1]) + value[1:]]
    return [0, b"\0"]


def said_by(reader):
    """All that a store says, by each way of asking."""
    return (
        reader.logs(),
        list(reader.entries(0, reader.size())),
        [list(reader.of_kind(kind)) for kind in Kind],
        [list(reader.stream_bytes(stream, 0, (reader.stream_end(stream) or [1])[-1])) for stream in (A, B, C)],
    )


def outcome(db):
    """None if `verify` objects, else what the store says."""
    try:
        verify(Reader(db))
    except Tampered:
        return None
    return said_by(Reader(db))


@pytest.fixture
def db(specimen):
    """A copy in memory, inside a transaction, so that each alteration is quickly undone."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db, closing(Reader.open(specimen[0])) as source:
        source.db.backup(db)
        assert outcome(db)
        db.execute("BEGIN")
        yield db


@pytest.mark.parametrize("table", KEYS)
def test_dropping_any_row_is_found(db, table):
    _, rows = table_rows(db, table)
    for place in range(len(rows)):
        replace_rows(db, table, rows[:place] + rows[place + 1 :])
        assert outcome(db) is None, place
    assert len(rows) > 1


@pytest.mark.parametrize("table", KEYS)
def test_swapping_any_neighbours_is_found(db, table):
    _, rows = table_rows(db, table)
    width = len(KEYS[table].split())
    for place in range(len(rows) - 1):
        one, other = rows[place : place + 2]
        swapped = [one[:width] + other[width:], other[:width] + one[width:]]
        replace_rows(db, table, rows[:place] + swapped + rows[place + 2 :])
        assert outcome(db) is None, place


@pytest.mark.parametrize("table", KEYS)
def test_adding_a_row_is_found(db, table):
    _, rows = table_rows(db, table)
    for key in (-1, db.execute("SELECT count(*) FROM entries").fetchone()[0], 2**63 - 1):
        extra = [key, b"z" * 16] if table == "streams" else [key, *rows[-1][1:]]
        replace_rows(db, table, [*rows, extra])
        assert outcome(db) is None, key


@pytest.mark.parametrize("table", KEYS)
def test_any_value_of_any_type_in_any_column_is_found(db, table):
    honest = outcome(db)
    columns, rows = table_rows(db, table)

    @quick(150)
    @given(st.integers(0, len(rows) - 1), st.integers(0, len(columns) - 1), st.data())
    def check(place, column, draw):
        row = list(rows[place])
        row[column] = draw.draw(st.sampled_from(near(row[column])) | st.sampled_from(ODD_VALUES))
        try:
            replace_rows(db, table, [*rows[:place], *rows[place + 1 :], row])
        except sqlite3.IntegrityError:
            assume(False)
        assume(table_rows(db, table)[1] != rows)
        # Naming a base that a body does not draw on is a repacking, which anyone may do.
        assert outcome(db) in ([None, honest] if columns[column] == "base" else [None])

    check()


def test_a_flipped_bit_or_a_cut_file_is_found_or_changes_nothing(specimen):
    original = (specimen[0] / "ledger.db").read_bytes()
    with closing(Reader.open(specimen[0])) as reader:
        honest = said_by(reader)
    used = [place for place in range(len(original)) if any(original[place : place + 4]) and place not in USER_VERSION]
    page_headers = [page + offset for page in range(0, len(original), 4096) for offset in range(16)]
    places = st.sampled_from(used) | st.sampled_from(page_headers) | st.sampled_from(used[:100])
    found = []

    def flip(place, bit):
        return original[:place] + bytes([original[place] ^ 1 << bit]) + original[place + 1 :]

    @quick(500)
    @given(places, st.integers(-1, 7))
    def check(place, bit):
        with scratch() as store:
            (store / "ledger.db").write_bytes(original[:place] if bit < 0 else flip(place, bit))
            try:
                verified(store)
            except Tampered as error:
                assert str(error).isprintable()
                found.append(place)
                # The daemon's start and a restore meet the same file.
                with suppress(SentinelError), closing(Reader.open(store)) as reader:
                    said_by(reader)
                with suppress(SentinelError):
                    Writer.open(store).close()
            else:
                with closing(Reader.open(store)) as reader:
                    assert said_by(reader) == honest

    check()
    assert len(found) > 250


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TRIGGER lose AFTER INSERT ON bodies BEGIN DELETE FROM bodies WHERE entry = new.entry; END",
        "CREATE VIEW extra AS SELECT 1",
        "DROP INDEX entries_by_kind",
        "DROP TABLE nodes",
        "PRAGMA application_id = 0",
        "PRAGMA user_version = 0",
        "UPDATE logs SET key = CAST(x'ff' AS TEXT)",
    ],
)
def test_a_changed_schema_or_undecodable_text_is_found(filled, statement):
    with tampering(filled) as db:
        db.execute(statement)
    with pytest.raises(Tampered):
        verified(filled)


def behind_the_index(store, statement):
    """Runs the statement while SQLite believes that the index of kinds covers next to nothing."""
    redefine = "UPDATE sqlite_master SET sql = replace(sql, '{}', '{}')"
    for step in (redefine.format("kind != 5", "kind = 1"), statement, redefine.format("kind = 1", "kind != 5")):
        with tampering(store) as db:
            db.execute("PRAGMA writable_schema = ON")
            db.execute(step)


def test_an_index_that_hides_entries_is_found(filled):
    behind_the_index(filled, "REINDEX entries_by_kind")
    with pytest.raises(Tampered, match="index"):
        verified(filled)


def test_an_index_that_presents_a_transcripts_bytes_as_an_erasure_is_found(store):
    with closing(Writer.open(store)) as writer:
        writer.append([data(b'{"entries":[[2,8]],"reason":"forged"}'), data(b"evidence", B)])
    with tampering(store) as db:
        db.execute("UPDATE entries SET kind = 2 WHERE number = 1")
        db.execute("DELETE FROM bodies WHERE entry = 2")
    behind_the_index(store, "UPDATE entries SET kind = 5 WHERE number = 1")
    with pytest.raises(Tampered, match="index"):
        verified(store)


def test_an_index_out_of_order_is_not_read_for_ever(store):
    with closing(Writer.open(store)) as writer:
        writer.append([Draft(Kind.RUN, b"{}")] * 9)
    path = store / "ledger.db"
    cell = bytes([5, 3, 1, 1, Kind.RUN])  # a record of two one-byte integers: this kind, then an entry's number
    assert path.read_bytes().count(cell + b"\x09") == 1
    path.write_bytes(path.read_bytes().replace(cell + b"\x09", cell + b"\x02"))
    with closing(Reader.open(store)) as reader, pytest.raises(Tampered, match="out of order"):
        list(reader.of_kind(Kind.RUN))


def test_an_entry_with_a_huge_number_does_not_stall_a_reader(store):
    with tampering(store) as db:
        db.execute("UPDATE entries SET number = ?", (2**62,))
    assert [entry.number for entry in entries(store)] == [2**62]


def test_a_stream_whose_end_is_malformed_is_not_extended(filled):
    with tampering(filled) as db:
        db.execute("UPDATE entries SET offset = 1e30 WHERE number = 1")
    with closing(Writer.open(filled)) as writer, pytest.raises(Tampered, match="malformed"):
        writer.append([data(b"more")])


def test_a_chain_too_long_to_restore_is_found(store, writer):
    writer.append([data(b"x")] * (packing.MAX_CHAIN_LENGTH + 1))
    with tampering(store) as db:
        db.execute("UPDATE bodies SET base = entry - 1 WHERE entry > 1")
    with pytest.raises(Tampered, match="too many"):
        verified(store)


def test_a_decompression_bomb_is_not_unpacked():
    with pytest.raises(ValueError, match="too large"):
        packing.unpack(packing.ZSTD, zstandard.compress(bytes(MAX_BODY + 1)))


def test_what_a_reader_has_cached_hides_nothing(store, writer):
    assert verify(writer.reader).entries == 1
    with tampering(store) as db:
        db.execute("UPDATE bodies SET salt = zeroblob(16)")
    with pytest.raises(Tampered, match="entry 0"):
        verify(writer.reader)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM entries WHERE number = (SELECT max(number) FROM entries)",
        "UPDATE entries SET time = 'never' WHERE number = (SELECT max(number) FROM entries)",
        "UPDATE nodes SET hash = zeroblob(32)",
        "UPDATE nodes SET hash = 'text'",
        "UPDATE logs SET checkpoint = ''",
        "DELETE FROM logs",
    ],
)
def test_a_writer_signs_nothing_on_top_of_an_altered_tree(filled, statement):
    with tampering(filled) as db:
        db.execute(statement)
    with pytest.raises(Tampered):
        Writer.open(filled)
