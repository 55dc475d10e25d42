"""What a replica still holds of entries that are erased here. It asks no server."""

from collections.abc import Collection

from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Store
from sentinel.model import clock
from sentinel.model.entries import Kind
from sentinel.model.replica import Lock
from sentinel.model.text import counted
from sentinel.replica import progress, status


def in_replica(store: Store, entries: Collection[tuple[int, int]]) -> list[str]:
    """Says what each replica still holds of these erased entries, which are given as number and kind."""
    said = []
    for place, copy in progress.load(store).copies.items():
        content = sum(number < copy.content_entries for number, _ in entries)
        findings = sum(number < copy.text_entries and kind == Kind.FINDING for number, kind in entries)
        held = []
        if content:
            held.append(f"encrypted copies of up to {content:,} of these entries, which its private key opens")
        if findings:
            held.append(f"the text of up to {counted(findings, 'finding')}, which is not encrypted")
        if held:
            said.append(f"The replica at {place} still has {', and '.join(held)}. {_until(copy.lock)}")
        elif entries:
            said.append(f"None of this text was sent to the replica at {place}.")
    return said


def until_sent(store: Store, first: int, erasure: int) -> list[str]:
    """What to say while the replica has erased content, from the entry `first` on, and lacks its erasure."""
    known = progress.load(store)
    if not (known.recipient and first < known.content_entries <= erasure):
        return []
    return [
        "Until the replica has this erasure, a store that is rebuilt from it has the text again. A running daemon"
        f" sends it at once. Otherwise: {status.retry_command(store)}"
    ]


def unsent_from(store: Store, settings: ReplicaSettings | None = None) -> int | None:
    """The first entry whose content has still to go. None if no content is replicated."""
    known = progress.load(store)
    if settings and settings.url and settings.encrypt_to:
        # The uploader may not have run under these settings yet.
        same = (known.url, known.recipient) == (settings.place, settings.encrypt_to.strip())
        return known.content_entries if same else 0
    return known.content_entries if known.recipient and not known.given_up else None


def _until(lock: Lock | None) -> str:
    if lock is None:
        return "How long that is locked is not known. It stays until the bucket's owner deletes it."
    if lock.until is None or lock.until < clock.now():
        return "That is not locked, and stays until the bucket's owner deletes it."
    when = clock.readable(lock.until)
    if lock.mode == "governance":
        return f"That is locked until {when} at the latest, and stays until somebody who may lift the lock deletes it."
    return f"That is locked until {when} at the latest, and then stays until the bucket's owner deletes it."
