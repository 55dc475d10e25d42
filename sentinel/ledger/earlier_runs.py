"""What earlier runs left in the ledger, read without the index."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from sentinel.config.installation import Installation
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.errors import SentinelError
from sentinel.model.files import Skip
from sentinel.model.host import Span
from sentinel.model.runs import Heartbeat, RunRecord, Started, decode_run_record
from sentinel.model.text import path_of

_LAST_BATCHES = 64  # two sources that are live at once take turns, so this holds the last of each


class _Spanned(msgspec.Struct):
    span: Span


def last_start(ledger: Reader) -> Started | None:
    return next((record for record in _newest_first(ledger) if isinstance(record, Started)), None)


def any_start(ledger: Reader) -> Started | None:
    """Returns the first start record, for its home and owner. The last may lie behind months of heartbeats."""
    records = (decode_run_record(entry.body) for entry in ledger.of_kind(Kind.RUN) if entry.body)
    return next((record for record in records if isinstance(record, Started)), None)


def last_heartbeat(ledger: Reader) -> Heartbeat:
    return next((record for record in _newest_first(ledger) if isinstance(record, Heartbeat)), Heartbeat(0, 0))


def check_home(started: Started | Installation | None, home: Path | None) -> None:
    if started and home and (own := path_of(started.home)) != os.path.realpath(home):
        raise SentinelError(f"This store belongs to the home {own}, not {home}. Name another with --store.")


def skips(ledger: Reader) -> list[Skip]:
    sealed = (msgspec.json.decode(entry.body, type=Skip) for entry in ledger.of_kind(Kind.SKIP) if entry.body)
    return list({skip.location: skip for skip in sealed}.values())


def spans(ledger: Reader) -> list[Span]:
    """Returns each span of host events as far as it was sealed. Those of the newest batches come last."""
    known: dict[tuple[str, int, int], Span] = {}
    for entry in ledger.of_kind(Kind.SPANS):
        for span in msgspec.json.decode(entry.body or b"[]", type=list[Span]):
            known[span.source, span.first, span.start] = span
    batches = (entry.body for entry in ledger.of_kind(Kind.HOST, newest_first=True) if entry.body)
    for span in reversed([msgspec.json.decode(body, type=_Spanned).span for body in islice(batches, _LAST_BATCHES)]):
        key = (span.source, span.first, span.start)
        known[key] = max(span, known.pop(key, span), key=lambda each: (each.last, each.end))
    return list(known.values())


def _newest_first(ledger: Reader) -> Iterator[RunRecord]:
    return (decode_run_record(entry.body) for entry in ledger.of_kind(Kind.RUN, newest_first=True) if entry.body)
