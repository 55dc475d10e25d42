"""Reads findings as they stand after their last revision."""

import sqlite3

import msgspec

from sentinel.model.findings import Finding

_decode = msgspec.json.Decoder(Finding).decode


class Filed(msgspec.Struct, frozen=True):
    id: int  # the entry that first raised it
    raised: int
    revised: int
    finding: Finding


def select(db: sqlite3.Connection, condition: str = "1", *values: object) -> list[Filed]:
    query = f"SELECT id, raised, revised, body FROM findings WHERE {condition} ORDER BY time, id"
    return [
        Filed(number, raised, revised, _decode(body)) for number, raised, revised, body in db.execute(query, values)
    ]
