"""Compares the store with its outside checkpoints at every start, and publishes new ones as the ledger grows."""

import threading
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from pathlib import Path

from sentinel.config.store import Store
from sentinel.index.rulings import decode_ruling
from sentinel.ledger.note import Checkpoint
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.replica import Kept
from sentinel.model.runs import ROLLED_BACK
from sentinel.model.views import Remark
from sentinel.system import journal
from sentinel.system.platform import HERE
from sentinel.verify import anchors

_ROUTINE_SECONDS = 30
_URGENT_SECONDS = 1
_READS_LATER = HERE.log == "unified"  # searching it can take minutes, and sealing must not wait
_SEARCH_SECONDS = 600


def check_at_start(store: Store, writer: Writer) -> list[Draft]:
    if _READS_LATER:
        return []
    return findings_on(anchors.compare(writer.reader, anchors.kept(store.path, store.unit)), writer)


def findings_on(found: anchors.Anchoring, writer: Writer) -> list[Draft]:
    """Returns the objections that are not sealed yet as findings. It starts a new log if the current one forked."""
    objections = [(each, Severity.CRITICAL) for each in found.conflicts]
    objections += [(each, Severity.WARNING) for each in found.strangers]
    known = set(finding_keys(writer.reader)) if objections else set()
    origin = writer.reader.logs()[-1].open()[0].name
    if any(each.key.endswith(origin) for each in found.conflicts):
        writer.start_log(ROLLED_BACK)  # this key must not go on signing a second history
    return [
        draft(Kind.FINDING, Ruling(Finding(each.key, "store-tampered", severity, clock.now(), each.text, ())))
        for each, severity in objections
        if each.key not in known
    ]


def heed_replica(writer: Writer, disputed: Iterable[Kept]) -> bool:
    """Seals what the uploader found in the bucket. Returns whether any of it was new."""
    drafts = findings_on(anchors.compare(writer.reader, disputed), writer)
    writer.append(drafts)
    return bool(drafts)


class Publisher:
    def __init__(self, store: Store, writer: Writer) -> None:
        self._store, self._writer = store, writer
        self._size, self._at, self._wait = 0, -float(_ROUTINE_SECONDS), _ROUTINE_SECONDS
        self._problem: Remark | None = None
        self._found: list[list[str]] = []
        self._unread: list[str] = []  # why the log could not be read
        if _READS_LATER:
            threading.Thread(target=self._search, name="checkpoints", daemon=True).start()

    @property
    def notes(self) -> list[Remark]:
        text = "Checkpoints in the system's log cannot be read back ({}), so a rollback may pass."
        return [*filter(None, [self._problem]), *(Remark(text.format(why)) for why in self._unread[:1])]

    def heed_log(self) -> bool:
        """Seals what a search of the log has found against the store. Returns whether there was anything."""
        if not self._found:
            return False
        drafts = findings_on(anchors.compare(self._writer.reader, self._found.pop()), self._writer)
        self._writer.append(drafts)
        return bool(drafts)

    def _search(self) -> None:
        self._found.append(anchors.kept(self._store.path, self._store.unit, _SEARCH_SECONDS, self._unread.append))

    def hurry(self) -> None:
        """Publishes the next checkpoint sooner, since a finding is what an attacker would want to roll back."""
        self._wait = _URGENT_SECONDS

    @property
    def pause(self) -> float | None:
        return max(self._at + self._wait - time.monotonic(), 0) if self._writer.size > self._size else None

    def advance(self, *, at_once: bool = False) -> None:
        if (self.pause == 0 or (at_once and self.pause)) and not self._writer.stalled:
            self._at, self._wait = time.monotonic(), _ROUTINE_SECONDS
            try:
                publish(self._store.path, self._writer.reader.logs()[-1].checkpoint)
                self._size, self._problem = self._writer.size, None
            except OSError as error:
                text = f"Checkpoints cannot be sent to the system's log ({error.strerror}), so a rollback would pass."
                self._problem = Remark(text, "sudo systemctl start systemd-journald")


def publish(store: Path, checkpoint: str) -> None:
    parsed = Checkpoint.parse(checkpoint)
    fields = {
        anchors.STORE_FIELD: anchors.journal_name(store),
        anchors.CHECKPOINT_FIELD: b64encode(checkpoint.encode()).decode(),
    }
    journal.write(f"Checkpoint {parsed.size} of {parsed.origin}", journal.INFO, fields)


def finding_keys(ledger: Reader) -> Iterator[str]:
    rulings = (decode_ruling(entry.body) for entry in ledger.of_kind(Kind.FINDING) if entry.body)
    return (ruling.finding.key for ruling in rulings if ruling.finding)
