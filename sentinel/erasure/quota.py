"""Keeps a flood from filling the disk: past the quota, content is sealed by its hash alone, and findings say so."""

import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel.index import schema
from sentinel.index.rulings import decode_ruling
from sentinel.ledger.erasures import UNKEPT
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import StandIn
from sentinel.mirror.follower import Mirror
from sentinel.model.clock import DAY, MINUTE
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.erasure import Reason
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.text import byte_size, counted
from sentinel.model.views import Remark

KIND = "store-quota"
NEAR = 0.9
_BULK_SHARE, _BULK = 0.95, 64 << 10  # the last of the room is for ordinary appends
_RESERVE = 1 << 30  # with no setting, the store leaves this much of the disk, and may itself take at least this much
_REMINDER = 30 * DAY
_LISTED = 100
_UNMEASURED = 64 << 10  # bytes of content that may be added on an estimate, since measuring slows each append
_ADVICE = "Raise retention.quota_mib, free some disk, or erase a session."
_OTHERS = {Kind.HOST: "the host's events", Kind.WITNESS: "the agents' reports"}
Paths = Callable[[Collection[bytes]], list[str]]  # of these streams
_BATCH_BYTES, _BATCH_BODIES = 16 << 20, 5000


class Quota:
    def __init__(self, store: Path, ledger: Reader, mib: int | None) -> None:
        self.used, self.limit = 0, 0
        self._store, self._ledger, self._mib = store, ledger, mib
        self._streams: set[bytes] = set()  # with bytes that were not kept, which no finding tells of yet
        self._others: set[str] = set()  # what else was not kept
        self._first = 0
        self._told = 0
        self._last: Finding | None = None
        self._looked = False
        self.measure()

    @property
    def room(self) -> int:
        """How many more bytes the store may take before the quota's warning."""
        return int(self.limit * NEAR) - self.used

    @property
    def remarks(self) -> list[Remark]:
        """The quota's notes for `status`. They hold no figures, since the daemon logs each note that changes."""
        if self.used >= self.limit * _BULK_SHARE:
            return [Remark(f"The store is at its quota, and keeps little but hashes. {_ADVICE}", "sentinel retention")]
        return [Remark(f"The store is near its quota. {_ADVICE}", "sentinel retention")] if self.room < 0 else []

    def measure(self) -> None:
        self.used = self._measured = store_bytes(self._store, self._ledger)
        if self._mib:
            self.limit = self._mib << 20
        elif self.used < _RESERVE * NEAR:
            self.limit = _RESERVE
        else:
            self.limit = max(_RESERVE, self.used + shutil.disk_usage(self._store).free - _RESERVE)

    def unkept(self, drafts: Sequence[Draft]) -> set[int]:
        """Returns the indexes of the drafts whose bodies do not fit in the quota."""
        places: set[int] = set()
        content = [(place, item) for place, item in enumerate(drafts) if _is_content(item)]
        expected = self.used + sum(len(item.body) for _, item in content)
        if content and expected > min(self._measured + _UNMEASURED, self.limit // 2):
            self.measure()
        for place, item in content:
            size = len(item.body)
            if self.used + size <= self.limit * (_BULK_SHARE if size > _BULK else 1):
                self.used += size  # packing leaves less, which the next measure shows
                continue
            places.add(place)
            self._first = self._first or self._ledger.size()
            if item.kind == Kind.DATA and item.stream:
                self._streams.add(item.stream)
            else:
                self._others.add(_OTHERS[item.kind])
        return places

    def findings(self, now: int, files: Paths, *, final: bool) -> list[Draft]:
        """Returns quota findings to seal. Unkept content is reported at once, and then at most once a minute."""
        if self._first and (final or abs(now - self._told) >= MINUTE):
            self._last = self._reached(now, files)
        elif self.room < 0 and not self._first and self._is_reminder_due(now):
            size = self._ledger.size()
            share = f"The store takes {byte_size(self.used)} of its quota of {byte_size(self.limit)}"
            summary = f"{share}. At the quota, only hashes of new content are sealed. {_ADVICE}"
            self._last = Finding(f"quota:{size}", KIND, Severity.WARNING, now, summary, (size,))
        else:
            return []
        return [draft(Kind.FINDING, Ruling(self._last))]

    def _is_reminder_due(self, now: int) -> bool:
        if (last := self._latest()) and abs(now - (last.last or last.time)) <= _REMINDER:
            return False
        self.measure()
        return self.room < 0

    def _reached(self, now: int, files: Paths) -> Finding:
        """Returns the finding that the quota was reached. It revises the last quota finding, if under a day old."""
        old = self._latest()
        if old is None or abs(now - (old.last or old.time)) > DAY:
            old = Finding(f"quota:{self._first}", KIND, Severity.WARNING, now, "", (self._first,), count=0)
        paths = tuple(dict.fromkeys((*old.paths, *sorted(files(self._streams)))))[: _LISTED + 1]
        what = list(paths[:1])
        if len(paths) > 1:
            others = counted(min(len(paths), _LISTED) - 1, "other file")
            what.append(f"over {others}" if len(paths) > _LISTED else others)
        what += (each for each in _OTHERS.values() if each in self._others or each in old.summary)
        summary = (
            f"The store reached its quota of {byte_size(self.limit)}, and sealed only hashes for new content of"
            f" {' and '.join(what)}. {_ADVICE} What the files still hold is then kept. See: sentinel retention"
        )
        self._streams, self._others, self._first, self._told = set(), set(), 0, now
        count = old.count + (old.last is None or paths != old.paths)  # which opens it again if it was acknowledged
        return msgspec.structs.replace(old, summary=summary, paths=paths, last=now, count=count)

    def _latest(self) -> Finding | None:
        """Returns the last quota finding. It is looked up only when needed, since that may read every finding."""
        if not self._looked:
            sealed = self._ledger.of_kind(Kind.FINDING, newest_first=True)
            found = (decode_ruling(each.body).finding for each in sealed if each.body and KIND.encode() in each.body)
            self._last, self._looked = next((each for each in found if each and each.kind == KIND), None), True
        return self._last


def _is_content(item: Draft) -> bool:
    """Whether the quota applies to this draft. It spares a witness's small records of its own coverage."""
    return item.kind in (Kind.DATA, Kind.HOST) or (item.kind == Kind.WITNESS and item.stream is not None)


def store_bytes(store: Path, ledger: Reader) -> int:
    size = ledger.stored_bytes()
    for name in (schema.FILE_NAME, f"{schema.FILE_NAME}.text"):
        with suppress(OSError):  # it has not been built yet
            status = (store / name).stat()
            size += min(status.st_size, status.st_blocks * 512)  # an erasure leaves holes in it
    return size


def unkept_entries(ledger: Reader) -> list[int]:
    """The entries whose bodies were not kept. Those of the files that lack most come first, so a flood is served last.

    What came before the erasure of a secret is left out, since nobody could search it for that.
    """
    if not ledger.stream_end(UNKEPT):
        return []
    since = ledger.erasures.last(Reason.SECRET)
    numbers = sorted((number for number in ledger.erasures.sizes(Reason.QUOTA) if number > since), reverse=True)
    entries = [entry for entry in map(ledger.head, numbers) if entry and entry.kind == Kind.DATA]
    lacking: Counter[bytes] = Counter()
    for entry in entries:
        lacking[entry.stream] += entry.size
    return [entry.number for entry in sorted(entries, key=lambda entry: -lacking[entry.stream])]


def recovered(ledger: Reader, mirror: Mirror, waiting: list[int], room: int) -> Iterator[StandIn]:
    """Once there is room again, seals the bodies that the quota did not keep, from the files that still hold them.

    One commit's worth, taken off the end of `waiting`. Each matches the hash that was sealed for it.
    """
    present, read, count = mirror.present(), 0, 0
    while waiting and read < _BATCH_BYTES and count < _BATCH_BODIES:
        entry, count = ledger.head(number := waiting.pop()), count + 1
        if entry is None or entry.stream not in present or entry.size > room - read:
            continue
        if _is_unkept(ledger, number) and (proof := ledger.proof(number)):
            body = mirror.reread(present[entry.stream], entry.offset, entry.size)
            read += entry.size
            if body is not None and proof(body):
                yield StandIn(number, body)


def _is_unkept(ledger: Reader, number: int) -> bool:
    absence = ledger.erasures.of(number)
    return absence is not None and absence.reason == Reason.QUOTA
