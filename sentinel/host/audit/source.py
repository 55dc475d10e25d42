"""Audit as a live sensor, for kernels that refuse eBPF. It adds rules of its own, and changes nobody else's."""

import time
from contextlib import ExitStack, closing, suppress

from sentinel.host.audit import netlink
from sentinel.host.audit.assembly import Assembler
from sentinel.host.audit.coverage import Run
from sentinel.host.audit.recorder import Recorder
from sentinel.host.links import Links
from sentinel.host.live import Gap, Reading, unseen
from sentinel.model import clock
from sentinel.model.errors import SentinelError
from sentinel.model.host import Access, HostEvent

_BACKLOG = 8192
_RECORDS = 20_000  # in one reading
_IN_FLIGHT = 50 * clock.MILLISECOND  # a record has left the backlog a moment before it can be read
_CHECK_SECONDS = 5
_FLOOD = 500  # accesses in one reading and the backlog
_RESPITE = 3 * clock.SECOND


class _Items:
    """Takes what a log's reader would seal, and turns each change of span into a gap."""

    def __init__(self) -> None:
        self.items: list[HostEvent | Gap] = []
        self.broken = False  # no event has come since the span ended
        self.suspect = False  # the rules have not been checked since the span ended
        self._run: Run | None = None

    def add(self, run: Run, event: HostEvent | None) -> None:
        if self._run is not run and self._run is not None:
            self.items.append(Gap(run.cause or "audit records are missing"))
        self._run, self.broken = run, False
        if event:
            self.items.append(event)

    def end_span(self) -> None:
        self.broken = self.suspect = True


class _AccessRules:
    """Audit has one queue for all events. So in a flood the rules for writes are taken out for a while, and if that
    is not enough the others too, and processes keep their room."""

    def __init__(self, uid: int, control: netlink.Control, links: Links) -> None:
        self._uid, self._control, self._links = uid, control, links
        self._key = netlink.access_key_of(uid)
        self._level = self._since = 0
        self._loaded: tuple[int, set[int]] | None = None

    def adapt(self, lines: list[bytes], backlog: int, now: int) -> list[Access]:
        """Drops or restores access rules by the load. The kernel's backlog counts too, as a slow auditd hides it."""
        before, since = self._level, self._since
        accesses = sum(self._key in line for line in lines if line.startswith(b"type=SYSC"))
        if accesses * (len(lines) + backlog) > _FLOOD * len(lines):
            self._level, self._since = min(before + 1, 2), now
        elif abs(now - since) > _RESPITE:
            self._level = 0
        if self._loaded != (self._level, set(self._links.secrets)):
            self.load()
        changed = (before, since) != (self._level, self._since)
        return [unseen(since if before else now, clock.now())] if changed else []

    def load(self) -> None:
        wanted = netlink.write_rules(self._uid) if self._level < 1 else []
        wanted += netlink.secret_and_network_rules(self._uid, self._links.secrets) if self._level < 2 else []
        loaded = {rule for rule in self._control.rules() if rule.endswith(self._key)}
        for rule in loaded.difference(wanted):
            self._control.remove(rule)
        for rule in (rule for rule in wanted if rule not in loaded):
            self._control.add(rule)
        self._loaded = self._level, set(self._links.secrets)


class Audit:
    name = "audit-sensor"
    gives_accesses = True
    alarm = None

    def __init__(self, uid: int, links: Links) -> None:
        self.problem: str | None = None
        self._undo = ExitStack()
        try:
            self._rules = netlink.rules_for(uid)
            self._control = self._undo.enter_context(closing(netlink.Control()))
            self._accesses = _AccessRules(uid, self._control, links)
            self._switch_on()
            self._undo.callback(remove_rules, uid)
            self._load()
            self._listener = self._undo.enter_context(closing(netlink.Listener()))
            self._lost = self._control.status().lost
        except OSError as error:
            self.close()
            raise SentinelError(f"This kernel does not take the audit sensor: {error.strerror or error}.") from None
        self._assembler, self._items = Assembler(), _Items()
        self._recorder = Recorder(uid, (), self._items, links)
        self._checked = 0.0

    def fileno(self) -> int:
        return self._listener.fileno()

    def read(self) -> Reading:
        try:
            return self._read()
        except OSError as error:
            raise SentinelError(f"The audit sensor failed: {error.strerror or error}.") from None

    def close(self) -> None:
        with suppress(OSError):  # the configuration has been locked since
            self._undo.close()

    def _read(self) -> Reading:
        now, status, moment = clock.now(), self._control.status(), time.monotonic()
        lines, overflowed = self._listener.read(_RECORDS)
        drained = len(lines) < _RECORDS
        missing = self._accesses.adapt(lines, status.backlog, now)
        self._assembler.feed(b"\n".join(lines), moment)
        for event in self._assembler.release(_RECORDS, moment if drained else None):
            self._recorder.take(event)
        items, self._items.items = [*self._items.items, *missing], []
        lost, self._lost = self._lost, self._control.status().lost
        doubt = Gap("the kernel dropped audit records") if overflowed or lost != self._lost else None
        if not status.enabled:
            self.problem = "Auditing was switched off. Switch it on with: auditctl -e 1"
        elif (self._items.suspect or self.problem) and moment - self._checked > _CHECK_SECONDS:
            self._checked, self._items.suspect = moment, False
            self._load()
        settled = drained and not status.backlog and self._assembler.deadline() is None
        blind = self._items.broken or not status.enabled
        return Reading(items, now - _IN_FLIGHT if settled and not blind else None, doubt)

    def _switch_on(self) -> None:
        before = self._control.status()
        if before.enabled == 2:
            raise OSError(0, "its configuration is locked")
        if not before.enabled:
            self._undo.callback(self._switch_off, before)
            self._control.enable(True)
            self._control.set_backlog(max(before.backlog_limit, _BACKLOG))

    def _switch_off(self, before: netlink.Status) -> None:
        """Switches auditing off again, unless another auditd or other rules have come to rely on it."""
        if self._control.status().pid == before.pid and not self._control.rules():
            self._control.set_backlog(before.backlog_limit)
            self._control.enable(False)

    def _load(self) -> None:
        loaded = self._control.rules()
        for rule in self._rules:
            if rule not in loaded:
                self._control.add(rule)
        self._accesses.load()
        silenced = any(map(netlink.silences_all, loaded))
        self.problem = "An audit rule hides every process. Remove it with: auditctl -d task,never" if silenced else None


def remove_rules(uid: int) -> None:
    """Removes the sensor's audit rules for this user, including any that a killed sensor left."""
    with closing(netlink.Control()) as control:
        for rule in control.rules():
            if rule.endswith(netlink.key_of(uid)):
                control.remove(rule)
