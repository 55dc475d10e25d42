"""Compares a store with checkpoints kept elsewhere, which expose a store that was wiped, rolled back or rebuilt."""

import os
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sentinel.ledger import merkle
from sentinel.ledger.note import Checkpoint, Malformed, NotSigned, open_checkpoint
from sentinel.ledger.positions import reason_for
from sentinel.ledger.reader import Reader
from sentinel.model.replica import REBUILT, Kept, Name, Point
from sentinel.system import journal

STORE_FIELD, CHECKPOINT_FIELD = "SENTINEL_STORE", "SENTINEL_CHECKPOINT"
_MOST_LOGS = 100


@dataclass(frozen=True)
class Objection:
    key: str  # the same for as long as it is the same incident
    text: str


@dataclass(frozen=True)
class Anchoring:
    entries: int = 0  # how many the anchors vouch for
    conflicts: tuple[Objection, ...] = ()  # the store's own key signed another history
    strangers: tuple[Objection, ...] = ()  # another log was kept in this place, or more of this one


def kept(
    store: Path, unit: str | None, seconds: float = 30, failed: Callable[[str], None] = lambda _: None
) -> list[str]:
    """Reads from the system's log each writer's last checkpoint of each log, which covers its earlier ones."""
    furthest: dict[tuple[str, str], tuple[int, str]] = {}
    owner = os.stat(store).st_uid
    for writer, text in journal.read(STORE_FIELD, journal_name(store), CHECKPOINT_FIELD, owner, unit, seconds, failed):
        with suppress(ValueError):  # not a checkpoint, so it says nothing
            parsed = Checkpoint.parse(note := b64decode(text, validate=True).decode())
            key = (writer, parsed.origin)
            furthest[key] = max(furthest.get(key, (0, "")), (parsed.size, note))
    return [note for _, note in furthest.values()]


def choose_from_replica(
    names: Iterable[Name], unheld: Collection[Point], first_valid: Callable[[Sequence[Name]], Kept | None]
) -> tuple[Kept, ...]:
    """Picks for each log the last checkpoint that the store holds, and the first and last that it lacks.

    `names` are those of every report, the oldest upload first. `first_valid` fetches until one is properly signed.
    """
    groups: defaultdict[tuple[bool, str], list[Name]] = defaultdict(list)
    for name in names:
        groups[name.point in unheld, name.point.log].append(name)
    held, disputed = [], []
    for (is_disputed, _), group in groups.items():
        group.sort(key=lambda name: name.point.size)
        if not is_disputed:
            held.append(first_valid(group[::-1]))
        elif nearest := first_valid(group):
            disputed += [nearest, first_valid(group[::-1])]
    # The oldest come first, so that a flood of later logs cannot crowd out the one that was replaced.
    chosen = [*disputed[: 2 * _MOST_LOGS], *held[-_MOST_LOGS:]]
    return tuple(dict.fromkeys(filter(None, chosen)))


def compare(ledger: Reader, notes: Iterable[str | Kept]) -> Anchoring:
    """Compares the ledger with checkpoints: strings from the system's log, and `Kept` ones from the replica.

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


def journal_name(store: Path) -> str:
    """What the store is called in the system's log."""
    return sha256(os.fsencode(os.path.realpath(store))).hexdigest()[:32]
