"""What the uploader has done. The bucket has the last word, so losing this file costs only requests."""

from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.config.installation import STORES
from sentinel.config.store import Store
from sentinel.model.replica import Kept, Lock, Name, Point
from sentinel.system.safe_files import write_durably


class Copy(msgspec.Struct, frozen=True):
    """What one place may hold of the store's text. It is noted before the upload, so it never says too little."""

    content_entries: int = 0
    text_entries: int = 0  # how many entries it has the findings of, with their text
    lock: Lock | None = None  # the longest-lasting


class Progress(msgspec.Struct, kw_only=True):
    url: str | None = None
    host: str | None = None
    recipient: str | None = None
    finding_text: bool = False
    interval: float = 0
    given_up: bool = False  # the daemon no longer has a replica in its settings
    recent: list[Name] = []  # the bucket's last reports, and the last of each log
    attempts: list[Point] = []  # an upload that seemed to fail may still arrive
    findings: Point | None = None
    content: Point | None = None
    entries: int = 0
    content_entries: int = 0
    settled: int = 0  # nothing below this entry has still to go
    sent: int | None = None
    failures: int = 0
    problem: str | None = None  # why the last try failed
    omission: str | None = None
    lock: Lock | None = None
    first_lock: Lock | None = None
    lock_problem: str | None = None
    disputed: dict[str, Kept] = {}  # the bucket's checkpoints that the store does not hold, by log
    copies: dict[str, Copy] = {}  # by place, former ones too


def folder_for(store: Store) -> Path:
    """At the isolated level the uploader cannot see the store."""
    return store.path / "replica" if store.isolated_for is None else Path(f"{STORES}-replica/{store.isolated_for}")


def path_for(store: Store) -> Path:
    return folder_for(store) / "progress.json"


def load(store: Store) -> Progress:
    with suppress(OSError, ValueError, msgspec.DecodeError):  # the uploader works it out again
        return msgspec.json.decode(path_for(store).read_bytes(), type=Progress)
    return Progress()


def give_up(store: Store) -> None:
    if (known := load(store)).url and not known.given_up:
        known.given_up = True
        save(store, known)


def save(store: Store, progress: Progress) -> None:
    write_durably(path_for(store), msgspec.json.encode(progress), 0o600)
