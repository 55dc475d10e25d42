"""Takes audit events in order, and decides for each what is sealed and in which span."""

from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

from sentinel.host.audit.coverage import Coverage, Run
from sentinel.host.audit.event import Event
from sentinel.host.audit.lineage import Lineage
from sentinel.host.audit.records import (
    ACCESS_KEYS,
    NO_KEY,
    PROCESS_FAMILIES,
    SENSORS_ACCESS_KEY,
    Call,
    parse_fields,
    text,
)
from sentinel.host.audit.touches import Touches
from sentinel.host.links import Links
from sentinel.model.host import Exec, Exit, Fork, HostEvent, Span
from sentinel.model.sensitive_paths import is_secret

_CLONE_THREAD = 0x10000
_MAX_KEYS = 1024


class Sink(Protocol):
    def add(self, run: Run, event: HostEvent | None) -> None: ...

    def end_span(self) -> None: ...


class Effect(IntEnum):
    NONE = 0
    CHANGE = 1  # the record was whole up to this moment
    LOSS = 2  # records were lost at some earlier time


class Rules:
    """Judges whether a change to the audit configuration changes what is recorded about processes.

    A rule's record gives its key and not its text, so a key is known only by the events that carry it.
    """

    def __init__(self) -> None:
        self._process_keys: set[bytes] = set()
        self._file_keys: set[bytes] = set()

    def observe(self, call: Call) -> None:
        if call.syscall.family in PROCESS_FAMILIES:
            if len(self._process_keys) <= _MAX_KEYS:
                self._process_keys.add(call.key)
        elif call.items and len(self._file_keys) < _MAX_KEYS:
            self._file_keys.add(call.key)

    def effect(self, change: bytes) -> Effect:
        fields = parse_fields(change)
        if fields.get(b"res") == b"0":  # refused
            return Effect.NONE
        if fields.get(b"key", b"").startswith(SENSORS_ACCESS_KEY, 1):  # the sensor changes those as it runs
            return Effect.NONE
        operation, old = fields.get(b"op", b"").strip(b'"'), fields.get(b"old")
        if b"lost" in fields:
            return Effect.NONE if old == b"0" == fields[b"lost"] else Effect.LOSS
        if operation.startswith((b"remove", b"autoremove")):
            return Effect.NONE if self._only_watched_files(fields) else Effect.CHANGE
        if b"audit_enabled" in fields:
            return Effect.CHANGE if b"0" in (fields[b"audit_enabled"], old) else Effect.NONE
        # A new rule may be a `never` rule, whatever its key. A record with no result is damaged, and may be anything.
        changed = operation.startswith(b"add") or b"audit_pid" in fields or b"res" not in fields
        return Effect.CHANGE if changed else Effect.NONE

    def _only_watched_files(self, fields: dict[bytes, bytes]) -> bool:
        """Whether a removed rule covered only files. The kernel removes one when its folder goes, and names that."""
        key = fields.get(b"key", NO_KEY)
        if key == NO_KEY or key in self._process_keys or not 0 < len(self._process_keys) <= _MAX_KEYS:
            return False
        return key in self._file_keys or b"dir" in fields


class Recorder:
    def __init__(self, uid: int, known: Sequence[Span], batches: Sink, links: Links | None = None) -> None:
        """`links` is given only in the sensor, which takes its Touch events from fanotify instead."""
        self._links = links
        self.damaged = 0
        self.foreign = 0
        self._batches = batches
        self._coverage = Coverage(known)
        self._lineage = Lineage(uid)
        self._rules = Rules()
        self._touches = Touches()
        self._run: Run | None = None  # the span of the previous event, if the next may continue it
        self._serial = -2
        self._time = 0
        self._cause = ""  # of the last break
        # A security module's record gets its serial during the system call, whose own records may come much later.
        self._awaited: deque[tuple[int, int]] = deque(maxlen=256)

    def take(self, event: Event) -> None:
        serial, time, call = event.serial, event.time, event.call
        if event.fenced and serial < self._serial:  # a new boot
            self._lineage.forget()
            self._touches = Touches()
        holder = self._coverage.holder(serial, time)
        late = holder is not None and call is not None and (serial, time) in self._awaited
        kept: Sequence[HostEvent] = ()
        if call is not None:
            # Events that are sealed already still teach whose processes these are, and which keys the rules have.
            self._rules.observe(call)
            if self._lineage.claims(call, time):
                kept = self._events(event, call, wanted=holder is None or late)
        if holder is None:
            self._place(event, kept)
        else:
            if late:
                self._awaited.remove((serial, time))
                self._add(holder, kept)
            alone = holder.first == holder.last and call and (not event.whole or self._effect(event))
            self._run, self._cause = None if alone else holder, ""
        self._serial, self._time = serial, time

    def _place(self, event: Event, kept: Sequence[HostEvent]) -> None:
        serial, time = event.serial, event.time
        adjacent = serial == self._serial + 1
        if event.fenced:
            run = None
        elif adjacent:
            run = self._run if self._run and self._run.last == self._serial else None
        else:
            run = self._coverage.predecessor(serial, time)
        effect = self._effect(event) if event.changes else Effect.NONE
        whole = event.whole
        if effect or not whole:
            self._break(event, kept, run if effect is Effect.CHANGE else None, whole)
            return
        if run:
            self._add(run, kept)
            self._coverage.extend(run, time)
        else:
            cause = self._cause or ("audit records are missing" if self._serial >= 0 else "")
            cause = "the audit log was interrupted" if event.fenced and self._serial >= 0 else cause
            run = self._coverage.begin(serial, time, self._time if adjacent and not event.fenced else 0, cause)
            self._cause = ""
            self._add(run, kept)
        self._run = run
        if event.call is None and not event.ended:
            self._awaited.append((serial, time))

    def _break(self, event: Event, kept: Sequence[HostEvent], proven: Run | None, whole: bool) -> None:
        if proven:  # nothing was lost between its last event and this change
            self._batches.add(proven, None)
            proven.end = max(proven.end, event.time)
        if kept:  # still evidence, in a span that proves nothing else
            self._add(self._coverage.begin(event.serial, event.time, 0), kept)
        self._batches.end_span()
        self._run = None
        self._cause = "the audit rules or settings were changed" if whole else "an audit event was damaged"
        if event.call and event.call.syscall.family == "foreign":
            self.foreign += 1
        elif not whole and self._serial >= 0:  # rotation leaves the end of an event at the top of the oldest file
            self.damaged += 1

    def _add(self, run: Run, kept: Sequence[HostEvent]) -> None:
        for event in kept:
            self._batches.add(run, event)
        if not kept:
            self._batches.add(run, None)

    def _effect(self, event: Event) -> Effect:
        return max(map(self._rules.effect, event.changes), default=Effect.NONE)

    def _events(self, event: Event, call: Call, *, wanted: bool) -> Sequence[HostEvent]:
        family = call.syscall.family
        if family in ("other", "foreign"):
            return ()
        if family not in PROCESS_FAMILIES and (self._links or call.key.startswith(ACCESS_KEYS)):
            return self._touches.accesses(event, call, self._links)
        if not call.failed and (kept := self._translate(event, call, wanted=wanted)):
            return [kept]
        # Other people's rules may log connections and reads too.
        found = self._touches.accesses(event, call, None) if family not in PROCESS_FAMILIES else []
        return [
            each for each in found if each.action == "connect" or (each.action == "read" and is_secret(each.target))
        ]

    def _translate(self, event: Event, call: Call, *, wanted: bool) -> HostEvent | None:
        family, flags = call.syscall.family, call.syscall.flags
        if family in ("open", "unlink", "rename", "truncate"):
            return self._touches.of(event, call)
        if not wanted:
            return None
        if family == "exec":
            argv, whole = event.arguments()
            exe = text(call.exe) or ""
            return Exec(event.time, event.serial, call.pid, call.ppid, call.uid, exe, argv, event.cwd(), not whole)
        if family == "exit":
            return Exit(event.time, event.serial, call.pid, call.ppid, call.argument(0) & 0xFF)
        if family == "fork" and call.result > 0 and (flags is None or not call.argument(flags) & _CLONE_THREAD):
            return Fork(event.time, event.serial, call.pid, call.ppid, call.result)
        return None
