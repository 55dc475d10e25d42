"""Implements `verify BUNDLE`: says whether a bundle is intact, whose key signed it, and what is in it."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from sentinel.ledger.leaf import Erasure
from sentinel.ledger.note import Malformed, NotSigned, Verifier, open_checkpoint
from sentinel.model.bundle import BundledFile, BundledFinding, VerifiedBundle
from sentinel.model.calls import Judgement, Unclaimed
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.files import Begun, Deleted, FileRecord, Found, Moved
from sentinel.model.findings import Ruling
from sentinel.model.host import HostBatch
from sentinel.model.text import shorten
from sentinel.verify.bundle import archive
from sentinel.verify.bundle.proofs import Bundle, decoded

Use = Callable[[Bundle, dict[int, int]], object]  # also given the entry that each stand-in is for
_LISTED_FINDINGS = 1000
_NO_KEY = "No key was given, and anyone can sign a bundle with a key of their own. Check it again with --key."


def verify_bundle(path: Path, key: Verifier | None, note: str | None, use: Use | None) -> VerifiedBundle:
    """Verifies a bundle, and calls `use` with it only after every check has passed."""
    try:
        with archive.opened(path) as members:
            bundle, tally = Bundle(members), _Tally()
            if key:
                _check_signer(bundle, key)
            for entry in bundle.entries():
                tally.add(entry)
            stand_ins = _check_erased(bundle, tally.absent)
            if note is not None:
                _check_anchor(bundle, note)
            if use:
                use(bundle, stand_ins)
    except Tampered as error:
        return VerifiedBundle(state="tampered", problem=str(error))
    return VerifiedBundle(
        state="intact",
        entries=tally.entries,
        bytes=tally.bytes,
        erased=len(tally.absent),
        logs=len(bundle.logs),
        last_sealed=rfc3339(tally.last),
        key=str(bundle.logs[-1][1]),
        key_checked=key is not None,
        anchored_entries=0 if note is None else tally.entries,
        files=tuple(sorted(tally.files.values(), key=lambda file: file.path)),
        verdicts=dict(tally.verdicts),
        findings=tuple(sorted(tally.findings, key=lambda finding: finding.time)),
        host_events=len(tally.events),
        warnings=() if key else (_NO_KEY,),
    )


def _check_signer(bundle: Bundle, key: Verifier) -> None:
    if key not in [verifier for _, verifier, _ in bundle.logs]:
        raise Tampered("This bundle was not signed with that key: it is forged, or of another store.")
    if key != bundle.logs[-1][1]:
        raise SentinelError("That key is an earlier one of this store. Ask for its last: `sentinel key` prints it.")


def _check_anchor(bundle: Bundle, note: str) -> None:
    """A bundle has no proof that ties two checkpoints together, so only its own can be compared."""
    _, verifier, own = bundle.logs[-1]
    try:
        kept = open_checkpoint(note, verifier)
    except (Malformed, NotSigned) as error:
        raise SentinelError(f"The checkpoint proves nothing, because {error}.") from None
    if kept.size != own.size:
        raise SentinelError(
            f"The checkpoint is of {kept.size:,} entries and the bundle's of {own.size:,}. Only the store can show"
            " that one extends the other."
        )
    if kept.root != own.root:
        raise Tampered("The bundle's history contradicts the checkpoint.")


def _check_erased(bundle: Bundle, absent: dict[int, int]) -> dict[int, int]:
    """Checks that an erasure accounts for each absent body. Maps each stand-in to the entry that it replaces."""
    unexplained = dict(absent)
    stand_ins: dict[int, int] = {}
    for entry in bundle.entries() if absent else ():
        if entry.kind == Kind.ERASURE and entry.body:
            erasure = decoded(entry.body, Erasure, f"entry {entry.number}")
            stand_ins |= {each.stand_in: each.entry for each in erasure.resealed if each.entry in absent}
            for number, size in erasure.entries:
                if number < entry.number and unexplained.get(number) == size:
                    del unexplained[number]
    if unexplained:
        raise Tampered(f"The body of entry {min(unexplained)} is missing, and no erasure accounts for it.")
    return stand_ins


class _Tally:
    def __init__(self) -> None:
        self.entries = self.bytes = self.last = 0
        self.absent: dict[int, int] = {}
        self.files: dict[bytes, BundledFile] = {}
        self.verdicts: Counter[str] = Counter()
        self.findings: list[BundledFinding] = []
        self.events: set[int] = set()

    def add(self, entry: Entry) -> None:
        self.entries, self.bytes, self.last = self.entries + 1, self.bytes + entry.size, max(self.last, entry.time)
        what = f"entry {entry.number}"
        if entry.body is None:
            self.absent[entry.number] = entry.size
        elif entry.kind == Kind.FILE:
            self._change(entry, decoded(entry.body, FileRecord, what))  # type: ignore[arg-type]
        elif entry.kind == Kind.HOST:
            self.events.update(map(hash, decoded(entry.body, HostBatch, what).events))
        elif entry.kind == Kind.VERDICT:
            ruled: Judgement | Unclaimed = decoded(entry.body, Judgement | Unclaimed, what)  # type: ignore[arg-type]
            self.verdicts[str(ruled.verdict) if isinstance(ruled, Judgement) else "unrecorded"] += 1
            self.events.update(map(hash, ruled.events))
        elif entry.kind == Kind.FINDING and (found := decoded(entry.body, Ruling, what).finding):
            kind, summary = shorten(found.kind, 60), shorten(found.summary, 2000)
            if len(self.findings) < _LISTED_FINDINGS:
                self.findings.append(BundledFinding(kind, found.severity, rfc3339(found.time), summary))
        if file := self.files.get(entry.stream):
            self.files[entry.stream] = replace(file, last_sealed=rfc3339(entry.time))

    def _change(self, entry: Entry, record: FileRecord) -> None:
        file = self.files.get(entry.stream) or BundledFile("", True, 1, "")
        if record.at != entry.offset or isinstance(record, Found) != (entry.position == 0):
            raise Tampered(f"Entry {entry.number} is out of place in its stream.")
        if isinstance(record, Found | Moved):
            file = replace(file, path=shorten(record.location.path, 4096))
        elif isinstance(record, Begun | Deleted):
            begun = isinstance(record, Begun)
            file = replace(file, present=begun, generations=file.generations + begun)
        self.files[entry.stream] = file
