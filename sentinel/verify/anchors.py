"""Checkpoints outside the store. One that was wiped, rolled back or rebuilt no longer agrees with them."""

import os
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Malformed, NotSigned, open_checkpoint
from sentinel.ledger.positions import reason_for
from sentinel.ledger.reader import Reader
from sentinel.model.replica import REBUILT, Kept
from sentinel.system import journal

_STORE, _CHECKPOINT = "SENTINEL_STORE", "SENTINEL_CHECKPOINT"


@dataclass(frozen=True)
class Objection:
    key: str  # the same for as long as it is the same incident
    text: str


@dataclass(frozen=True)
class Anchoring:
    entries: int = 0  # how many the anchors vouch for
    conflicts: tuple[Objection, ...] = ()  # the store's own key signed another history
    strangers: tuple[Objection, ...] = ()  # another log was kept in this place, or more of this one


def publish(store: Path, checkpoint: str) -> None:
    parsed = Checkpoint.parse(checkpoint)
    fields = {_STORE: _name(store), _CHECKPOINT: b64encode(checkpoint.encode()).decode()}
    journal.write(f"Checkpoint {parsed.size} of {parsed.origin}", journal.INFO, fields)


def kept(store: Path, unit: str | None) -> list[str]:
    """The last checkpoint of each log that each writer published. It vouches for that writer's earlier ones."""
    furthest: dict[tuple[str, str], tuple[int, str]] = {}
    for writer, text in journal.read(_STORE, _name(store), _CHECKPOINT, os.stat(store).st_uid, unit):
        with suppress(ValueError):  # not a checkpoint, so it says nothing
            parsed = Checkpoint.parse(note := b64decode(text, validate=True).decode())
            key = (writer, parsed.origin)
            furthest[key] = max(furthest.get(key, (0, "")), (parsed.size, note))
    return [note for _, note in furthest.values()]


def compare(ledger: Reader, notes: Iterable[str | Kept]) -> Anchoring:
    """A bare note is the system log's, and one that comes with its key is the replica's.

    `notes` must have been read before the ledger was, or a newer checkpoint would look like a rollback.
    """
    logs = {verifier.name: (log, verifier, signed) for log in ledger.logs() for verifier, signed in [log.open()]}
    entries, conflicts, strangers = 0, {}, {}
    for each in notes:
        note, key, where = (
            (each, None, "system's log") if isinstance(each, str) else (each.checkpoint, each.key, "replica")
        )
        origin = Checkpoint.parse(note).origin
        if origin not in logs or key not in (None, logs[origin][0].key):
            text = (
                f"The {where} has checkpoints of another log in this store's place ({origin[:40]}): the store was"
                " deleted or replaced. What it held cannot be known from this one."
            )
            strangers[origin] = Objection(f"replaced:{origin[:40]}", text)
            continue
        log, verifier, signed = logs[origin]
        try:
            anchor = open_checkpoint(note, verifier)
        except (Malformed, NotSigned):
            continue  # anyone can make one up, so it accuses nobody
        end = log.first + signed.size
        if anchor.size > signed.size and end < ledger.size() and reason_for(ledger, end) == REBUILT:
            # Anyone who can roll a store back can also say that, so it has to be acknowledged.
            text = (
                f"The store was rebuilt with {end:,} entries, and the {where} has a signed checkpoint of"
                f" {log.first + anchor.size:,}. What the rest held cannot be known from this store."
            )
            strangers[origin] = Objection(f"shortened:{origin}", text)
        elif anchor.size > signed.size or merkle.root(anchor.size, ledger.subtrees(log)) != anchor.root:
            text = (
                f"The store was rolled back, or rebuilt with its own key: the {where} has a signed checkpoint of"
                f" {log.first + anchor.size:,} entries that it contradicts."
            )
            conflicts[origin] = Objection(f"contradicted:{origin}", text)
        else:
            entries = max(entries, log.first + anchor.size)
    return Anchoring(entries, tuple(conflicts.values()), tuple(strangers.values()))


def _name(store: Path) -> str:
    return sha256(os.fsencode(os.path.realpath(store))).hexdigest()[:32]
