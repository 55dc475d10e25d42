"""Real stores to test with, and ways to look at them."""

import random
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from hypothesis import HealthCheck, settings

from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import Draft, Kind
from sentinel.verify.ledger import check_anchor, verify

A, B, C = b"a" * 16, b"b" * 16, b"c" * 16


def quick(examples):
    """The same examples on every run, and no clock."""
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def data(body, stream=A):
    return Draft(Kind.DATA, body, stream)


def noise(seed, size=64):
    """Bytes that do not compress, so that they can be looked for in the files."""
    return random.Random(seed).randbytes(size)


def line(number):
    """A transcript's row: it compresses well only against the rows before it."""
    return b'{"session":"%s","row":%d,"text":"%s"}\n' % (
        noise("id").hex().encode(),
        number,
        noise(number, 8).hex().encode(),
    )


def fill(store):
    """Two logs with stored tree nodes, chains, raw, empty and large bodies, and an erasure. Returns each checkpoint."""
    Writer.create(store)
    with closing(Writer.open(store)) as writer:
        notes = [checkpoint(writer)]
        for number in range(12):
            writer.append([data(line(number)), data(noise(number), B), Draft(Kind.RUN, b'{"run":%d}' % number)])
            notes.append(checkpoint(writer))
        writer.erase([25], "a secret")
        writer.start_log("promotion")
        writer.append([data(b"", B), data(line(0) * 1000, C)])
        for number in range(12, 21):
            writer.append([data(line(number)), Draft(Kind.HOST, line(number))])
            notes.append(checkpoint(writer))
    return notes


@contextmanager
def scratch(like=None):
    """A folder for one of a property's examples, with a copy of the store `like`."""
    with tempfile.TemporaryDirectory() as folder:
        if like:
            shutil.copytree(like, folder, dirs_exist_ok=True)
        yield Path(folder)


@contextmanager
def tampering(store):
    with closing(sqlite3.connect(store / "ledger.db", isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        yield db


def checkpoint(writer):
    return writer.reader.logs()[-1].checkpoint


def verified(store):
    with closing(Reader.open(store)) as reader, reader.snapshot():
        return verify(reader)


def anchored(store, notes):
    with closing(Reader.open(store)) as reader, reader.snapshot():
        result = verify(reader)
        return [check_anchor(reader, result, note) for note in notes]


def entries(store):
    with closing(Reader.open(store)) as reader:
        return list(reader.entries(0, reader.size()))


def bodies(store, kind=Kind.DATA):
    return [entry.body for entry in entries(store) if entry.kind == kind]


def every_byte(store):
    # Closing a second descriptor drops this process's locks on the file, so no other process may be using the store.
    return b"".join(path.read_bytes() for path in store.iterdir())
