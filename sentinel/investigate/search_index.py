"""An index of words that tells which files may hold a text. It only narrows a search: matches come from the ledger.

Each file has its distinct words, compressed, in rows that cover a few MiB of its stream each. The secrets that a file
names are kept here too, so that an erasure removes them with its words.
"""

import os
import re
import sqlite3
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import zstandard

from sentinel import __version__
from sentinel.agents import framing
from sentinel.index import files, runs, schema, scrubbing
from sentinel.index.files import File
from sentinel.ledger.reader import Reader
from sentinel.model.runs import Limits
from sentinel.system.sqlite_files import read_only

FILE_NAME = scrubbing.WORDS
_VERSION = 2
_ROW = 8 << 20
_PIECE = 512 << 10  # a row is read in pieces, since its words take ten times the memory
_OVERLAP = 4 << 10  # more than the longest query, escaped
_OTHERS = -1  # the row for text that is not contiguous in the stream: see `_others`
_COMMIT_BYTES = 32 << 20
_SCHEMA = """
CREATE TABLE origin (mark TEXT NOT NULL);
CREATE TABLE done (file INTEGER PRIMARY KEY, sealed INTEGER, generations INTEGER, size INTEGER);
CREATE TABLE words (file INTEGER, start INTEGER, words BLOB, UNIQUE (file, start));
CREATE TABLE searched (file INTEGER PRIMARY KEY, sealed INTEGER);
CREATE TABLE secrets (file INTEGER, secret BLOB, PRIMARY KEY (file, secret)) WITHOUT ROWID;
"""
_ORIGIN = "SELECT * FROM origin, pragma_application_id"
_PATIENCE = 20  # seconds, for another process that is writing words
_STATES = "SELECT id, sealed, generations, size FROM files"
PAGE_BACKLOG = 4 << 20  # bytes that a page of the viewer may wait to have indexed
LONGEST_WORD = 256  # a longer run of ASCII letters and digits is an image or a signature, and is not indexed

_ESCAPE = re.compile(rb"\\\\{0,15}u")  # each level of JSON within JSON doubles the backslashes
_ESCAPES = re.compile(rb"%b[0-9a-fA-F]{4}(?:%b[0-9a-fA-F]{4})*" % (_ESCAPE.pattern, _ESCAPE.pattern))


def _table(also: bytes) -> bytes:
    kept = {byte for byte in range(256) if byte >= 0x80 or bytes([byte]).isalnum() or byte in also}
    return bytes(bytes([byte]).lower()[0] if byte in kept else 0x20 for byte in range(256))


_WITH_BASE64, _PLAIN = _table(b"+/="), _table(b"")


def fold(text: str) -> str:
    """Normalises text for search, so that case, composition, width and the kind of white space do not matter."""
    return " ".join(f"|{_caseless(text)}|".split())[1:-1]  # the bars keep a space at either end


def tokens_in(text: str) -> list[bytes]:
    """Splits a query into tokens. In any file that has the text, each token lies within an indexed word."""
    return fold(text).encode(errors="replace").translate(_PLAIN).split()


def words_in(chunks: Iterable[bytes]) -> bytes:
    """The words of a stretch of text, in a form in which any piece of a word can be looked for, in any script.

    The chunks are raw bytes, which may be JSON. The letter of an escape such as `\\n` stays in front of its word.
    """
    runs: set[bytes] = set()
    for chunk in chunks:
        runs.update(chunk.translate(_WITH_BASE64).split())
        if b"\\u" in chunk:
            runs.update(unescaped(chunk).translate(_WITH_BASE64).split())
    if runs and max(map(len, runs)) > LONGEST_WORD:
        runs = {run for run in runs if len(run) <= LONGEST_WORD or not run.isascii()}
    if not (joined := b" ".join(runs)).isascii():
        joined = _caseless(joined.decode(errors="replace")).encode()
    return b" ".join(sorted(set(joined.translate(_PLAIN).split())))


def unescaped(raw: bytes) -> bytes:
    return _ESCAPES.sub(_characters, raw) if b"\\u" in raw else raw


def _caseless(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def _characters(match: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(_ESCAPE.sub(b"", match[0]).decode())
    return units.decode("utf-16-be", "replace").encode()


class KeptSecrets(NamedTuple):
    searched: dict[int, int]  # by file, the offset in its stream up to which its secrets are here
    own: tuple[bytes, ...]
    all: tuple[bytes, ...]
    mark: tuple[str, int] | None  # None if there is no usable index


class SearchIndex:
    """The word index of a store. If its file is damaged, busy or another ledger's, searches read everything."""

    def __init__(self, store: Path, index: sqlite3.Connection, ledger: Reader) -> None:
        self._path, self._index, self._ledger = store / FILE_NAME, index, ledger
        self.may_write = os.stat(store).st_uid == os.geteuid() and os.access(store, os.W_OK)

    def update(self) -> None:
        if not self.may_write:
            return
        mark = self._mark()
        try:
            if self._path.exists() and not self._is_of(mark):
                self._discard()
            os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
            with closing(sqlite3.connect(self._path, timeout=2)) as db:
                self._write(db, mark)
        except (sqlite3.OperationalError, OSError):
            pass  # busy, full or read-only: what is not indexed is searched in full
        except sqlite3.DatabaseError:
            self._discard()
        if self._mark() != mark:
            self._discard()  # something was erased meanwhile

    def backlog(self) -> int:
        """About how many bytes `update` would have to read."""
        (sealed,) = self._index.execute("SELECT total(sealed) FROM files").fetchone()
        if self._path.exists() and self._is_of(self._mark()):
            with suppress(sqlite3.DatabaseError), closing(read_only(self._path)) as db:
                sealed -= db.execute("SELECT total(sealed) FROM done").fetchone()[0]
        return int(sealed)

    def without(self, wanted: Sequence[bytes]) -> set[int]:
        """Returns the files that are known to lack one of the `wanted` tokens."""
        if not wanted or not self._path.exists() or not self._is_of(self._mark()):
            return set()
        db = read_only(self._path)
        try:
            db.execute("BEGIN")
            current = set(self._index.execute(_STATES)) & set(db.execute("SELECT * FROM done"))
            missing = {number: set(wanted) for number, *_ in current}
            unpack = zstandard.ZstdDecompressor().decompress
            for number, packed in db.execute("SELECT file, words FROM words"):
                if left := missing.get(number):
                    held = unpack(packed)
                    left -= {token for token in left if token in held}
            return {number for number, left in missing.items() if left}
        except (sqlite3.DatabaseError, zstandard.ZstdError, TypeError):
            if self.may_write:
                self._discard()
            return set()
        finally:
            db.close()

    def kept_secrets(self, first: Collection[int] = ()) -> KeptSecrets:
        """Returns what was kept. Only the secrets of the files `first` are listed as its `own`."""
        if self._path.exists() and self._is_of(mark := self._mark()):
            with suppress(sqlite3.DatabaseError), closing(read_only(self._path)) as db:
                db.execute("BEGIN")
                searched = dict(db.execute("SELECT file, sealed FROM searched"))
                query = (
                    "SELECT DISTINCT secret FROM secrets WHERE ?1 IS NULL OR file IN (SELECT value FROM json_each(?1))"
                )
                own, every = ([each for (each,) in db.execute(query, (files,))] for files in (str([*first]), None))
                return KeptSecrets(searched, tuple(own), tuple(every), mark)
        return KeptSecrets({}, (), (), None)

    def keep_secrets(self, known: KeptSecrets, searched: Mapping[int, int], found: Iterable[tuple[int, bytes]]) -> bool:
        """Adds to `known` how far files are `searched` now, and the secrets `found` in each. False if that fails."""
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, timeout=_PATIENCE, uri=True)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            # An erasure since then may have taken out these very secrets, or the file may have been made anew.
            now = dict(db.execute("SELECT file, sealed FROM searched"))
            if db.execute(_ORIGIN).fetchall() != [known.mark] or any(
                now.get(n, 0) < known.searched.get(n, 0) for n in searched
            ):
                return False
            db.executemany("INSERT OR IGNORE INTO secrets VALUES (?, ?)", found)
            further = ((number, end) for number, end in searched.items() if end > now.get(number, 0))
            db.executemany("INSERT OR REPLACE INTO searched VALUES (?, ?)", further)
            return True
        return False

    def _mark(self) -> tuple[str, int]:
        # A newer Sentinel may know more secrets.
        versions = f"{_VERSION} {schema.VERSION} {__version__}"
        return f"{versions} {(self._ledger.leaf(0) or b'').hex()}", self._ledger.last_erasure()

    def _is_of(self, mark: tuple[str, int]) -> bool:
        try:
            with closing(read_only(self._path)) as db:
                return db.execute(_ORIGIN).fetchall() == [mark]
        except sqlite3.DatabaseError:
            return False

    def _discard(self) -> None:
        for path in self._path.parent.glob(f"{FILE_NAME}*"):
            with suppress(OSError):  # a read-only copy, whose words are then not used
                path.unlink()

    def _write(self, db: sqlite3.Connection, mark: tuple[str, int]) -> None:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} INSERT INTO origin VALUES ('{mark[0]}');")
            scrubbing.mark(db, mark[1])
            db.commit()
        db.execute("PRAGMA synchronous = NORMAL")
        done = {number: state for number, *state in db.execute("SELECT * FROM done")}
        pack, unsaved = zstandard.ZstdCompressor(3).compress, 0
        for number, *state in self._index.execute(_STATES).fetchall():
            if state == (before := done.get(number, [0])):
                continue
            (file,) = files.select(self._index, "id = ?", number)
            rows = [(number, start, pack(words_in(chunks))) for start, chunks in self._rows(file, before[0])]
            db.executemany("INSERT OR REPLACE INTO words VALUES (?, ?, ?)", rows)
            db.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?)", (number, *state))
            if (unsaved := unsaved + state[0] - before[0]) > _COMMIT_BYTES:
                db.commit()
                unsaved = 0
        db.commit()

    def _rows(self, file: File, indexed: int) -> Iterator[tuple[int, Iterable[bytes]]]:
        history = file.history
        for start in range(indexed - indexed % _ROW, history.sealed, _ROW):
            yield start, self._pieces(file, start, min(start + _ROW, history.sealed))
        heads = [b"".join(history.read(self._ledger, number, 0, framing.HEAD)) for number in range(1, file.last + 1)]
        encoded = [number for number, head in enumerate(heads, 1) if framing.is_encoded(head)]
        if encoded or file.last > 1:
            yield _OTHERS, self._others(file, encoded)

    def _others(self, file: File, encoded: list[int]) -> Iterator[bytes]:
        """Compressed and UTF-16 text, and the words that a rewrite made of two older pieces."""
        started = runs.last_start(self._index)
        for number in encoded:
            records = file.records(self._ledger, number, started.limits if started else Limits())
            yield from (record for record in records if isinstance(record, bytes))
        seen = set()
        for number, generation in enumerate(file.history.generations, 1):
            position = 0
            for (offset, length), (following, _) in pairwise(generation.ranges):
                position += length
                if (seam := (offset, length, following)) not in seen:
                    seen.add(seam)
                    around = (max(position - _OVERLAP, 0), position + _OVERLAP)
                    yield b"".join(file.history.read(self._ledger, number, *around))

    def _pieces(self, file: File, start: int, end: int) -> Iterator[bytes]:
        for place in range(start, end, _PIECE):
            low, high = max(place - _OVERLAP, 0), min(place + _PIECE, end)
            yield b"".join(self._ledger.stream_bytes(file.history.stream, low, high - low))
