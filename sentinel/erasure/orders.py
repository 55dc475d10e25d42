"""Carries out an operator's order to erase. Whoever holds the store's lock runs it, and is told no secret."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

from sentinel.config.store import Store
from sentinel.erasure import json_strings, reserve
from sentinel.index import database, files, schema
from sentinel.ledger.operators import check_new_action
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import StandIn, Writer
from sentinel.model.actions import SignedAction
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.erasure import Cut, Erase
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import Named, Range, merged_ranges
from sentinel.model.text import byte_size
from sentinel.system.sqlite_files import read_only

_WAL = 5 << 20  # the size at which SQLite moves the WAL into the ledger, plus one commit
_MOST_HOLES = 800  # in one body, so that a record of many still fits its entry


def checked(ledger: Reader, signed: SignedAction, again: Mapping[int, SignedAction]) -> Erase:
    order = check_new_action(ledger, signed)
    for action in again.values():
        check_new_action(ledger, action)
    if not isinstance(order, Erase) or set(again) != set(order.signed_again):
        raise SentinelError("That is no order to erase.")
    if order.after != ledger.last_erasure():
        raise SentinelError("Something else was erased meanwhile. Run the command again.")
    return order


def carry_out(store: Store, writer: Writer, signed: SignedAction, again: Mapping[int, SignedAction]) -> int:
    """Carries out a signed order, and returns the erasure's entry number. Nobody else may be writing the index."""
    # The commits held in memory are signed, so they are written first: into the WAL, and then into the ledger.
    needed = writer.held_bytes + min(writer.held_bytes, _WAL)
    if needed > reserve.room(store.path):
        reserve.discard_index(store.path)
    if needed > reserve.room(store.path):
        raise SentinelError(
            f"Nothing more was erased: the disk is full, and {byte_size(needed)} wait to be written first."
            " Free that much, or stop the daemon and erase without it."
        )
    with reserve.spent(store.path):
        return _carry_out(store, writer, signed, again)


def _carry_out(store: Store, writer: Writer, signed: SignedAction, again: Mapping[int, SignedAction]) -> int:
    writer.flush()
    ledger = writer.reader
    order = checked(ledger, signed, again)
    stand_ins = [_stand_in(ledger, cut) for cut in order.cuts]
    for number, action in again.items():
        if (entry := ledger.head(number)) is None or entry.kind != Kind.OPERATOR:
            raise SentinelError(f"Entry {number} is no operator's action.")
        stand_ins.append(StandIn(number, draft(Kind.OPERATOR, action).body))
    with database.locked(store.path, wait=True):
        if database.fit(store.path, ledger) is database.Fit.FOREIGN:
            raise Tampered(f"{database.FOREIGN} Have that sealed first, with: sentinel scan")
        writer.append(session_names_to_keep(store.path, ledger, filter(None, [order.session])))
        writer.empty_wal()
        asked = draft(Kind.OPERATOR, signed)
        writer.erase(order.drops, order.what, stand_ins=stand_ins, order=asked, scrub="later" if order.more else "now")
    return ledger.last_erasure()


def _stand_in(ledger: Reader, cut: Cut) -> StandIn:
    entry, body, ranges = ledger.head(cut.entry), ledger.body(cut.entry), merged_ranges(cut.ranges)
    if entry is None or body is None or not ranges or ranges[0][0] < 0 or sum(ranges[-1]) > len(body):
        raise SentinelError(f"Entry {cut.entry} has no such bytes.")
    if entry.kind != Kind.DATA:
        return StandIn(cut.entry, json_strings.cut(body, ranges))
    earlier = ledger.erasures.of(cut.entry)
    holes, left = _few(merged_ranges([*ranges, *(earlier.holes if earlier else ())])), bytearray(body)
    for offset, length in holes:
        left[offset : offset + length] = bytes(length)
    return StandIn(cut.entry, bytes(left), tuple(holes))


def _few(holes: Sequence[Range]) -> Sequence[Range]:
    """Joins the holes that lie closest together, until no more than the limit are left."""
    gaps = [(sum(before), after[0] - sum(before)) for before, after in pairwise(holes)]
    return merged_ranges([*holes, *sorted(gaps, key=lambda gap: gap[1])[: max(len(holes) - _MOST_HOLES, 0)]])


def session_names_to_keep(store: Path, ledger: Reader, sessions: Iterable[str]) -> list[Draft]:
    """Returns `Named` records for the files that only the records about to be erased tie to their session."""
    drafts = []
    # With no index, the files are listed under what their names suggest.
    with suppress(sqlite3.DatabaseError), closing(read_only(store / schema.FILE_NAME)) as index:
        for session in sessions:
            for file in files.select(index, "session = ?", session):
                if file.place.session != session and (end := ledger.stream_end(file.history.stream)):
                    drafts.append(draft(Kind.FILE, Named(end[2], session), file.history.stream))
    return drafts
