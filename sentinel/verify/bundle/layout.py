"""The members of a bundle. Each has one canonical encoding, so that no byte can change unnoticed."""

import msgspec

from sentinel.model.bundle import Proved, Signed
from sentinel.model.entries import MAX_BODY, Kind
from sentinel.model.text import to_text

FORMAT = 2
README, MANIFEST, ENTRIES, DATA = "README.txt", "manifest.json", "entries.jsonl", "data/"
MAX_BYTES = 8 << 30  # of all members, unpacked; and again of the files that they give
MAX_MANIFEST = 1 << 20
MAX_LINE = 8 * MAX_BODY  # a body whose every byte is escaped, and its proof

_INTRODUCTION = b"""This is an evidence bundle from Sentinel, which seals coding agents' transcripts in a signed log.

It is exact: nothing is redacted, so it holds any secret that the sessions held.

Get the store's public key from a source that you trust, and not from this file. Then:

    sentinel verify BUNDLE --key KEY                  check every entry against the signed checkpoint
    sentinel verify BUNDLE --key KEY --extract DIR    also write out every version of every file

manifest.json   the keys and their signed checkpoints
entries.jsonl   each entry, with its proof of inclusion: file changes, verdicts, findings and host events
data/           the bytes of each file, in the order in which they were sealed
"""
# By format. A reader knows a later format from an altered manifest by this text, so each format has its own.
INTRODUCTIONS = {1: _INTRODUCTION, 2: _INTRODUCTION + b"\nIt has format 2, and needs Sentinel 0.2 or later.\n"}


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    entries: int
    logs: tuple[Signed, ...]


class Line(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    number: int
    time: int
    kind: int
    stream: str
    position: int
    size: int
    commitment: bytes
    salt: bytes | None
    body: str | None  # None for DATA, whose bodies are in the stream's own member
    proof: tuple[bytes, ...]


def line_of(entry: Proved) -> bytes:
    fields = {name: getattr(entry, name) for name in Line.__struct_fields__}
    body = None if entry.body is None or entry.kind == Kind.DATA else to_text(entry.body)
    fields.update(stream=entry.stream.hex(), body=body)
    return encode(Line(**fields))


def encode(record: Manifest | Line) -> bytes:
    return msgspec.json.encode(record) + b"\n"
