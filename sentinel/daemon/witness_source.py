"""The source for agents' own reports: keeps the receivers listening, and leaves out the excluded projects."""

import math
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sentinel.agents import connections
from sentinel.agents.registry import AGENTS
from sentinel.daemon.pace import Pace
from sentinel.daemon.sources import Source
from sentinel.daemon.witness_senders import AgentSenders, program_of
from sentinel.host.processes import Processes
from sentinel.ledger.reader import Reader
from sentinel.mirror.erased_text import Mask
from sentinel.model import clock
from sentinel.model.clock import SECOND
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.runs import Base
from sentinel.model.views import Remark
from sentinel.model.witness import Channel, Configured, Gone, Listening, Report, decode_witness_record, stream_of
from sentinel.scope import erased_secrets
from sentinel.scope.excluded_reports import ReportExclusion
from sentinel.scope.plan import Options, Plan
from sentinel.system.platform import HERE
from sentinel.system.safe_files import stamp_of
from sentinel.witness import listening
from sentinel.witness.address import Address
from sentinel.witness.hooks import HookReceiver, MemoryHandler
from sentinel.witness.intake import Intake, Queued
from sentinel.witness.lookup import Lookup
from sentinel.witness.otlp import OtlpReceiver
from sentinel.witness.speakers import Sender

_REPLAYED = 300  # entries read at a start, to learn which process was reporting for each session
_CATCH_UP_SECONDS = 2  # after a stall, for the receivers to read what has queued


class WitnessSource(Source):
    def __init__(
        self,
        options: Options,
        plan: Plan,
        processes: Processes,
        exclusion: ReportExclusion,
        masks: Sequence[Mask],
        bases: Callable[[], Sequence[Base]],
        watch: Callable[[Base], None],
        wake: Callable[[], None],
        answer_memory: MemoryHandler,
        pace: Pace,
    ) -> None:
        self._answer_memory, self._watch, self._pace = answer_memory, watch, pace
        isolated = options.store.isolated_for is not None
        self._address = address = Address.isolated(plan.owner) if isolated else Address.of_home(plan.home)
        self._plan, self._exclusion, self._masks, self._bases = plan, exclusion, masks, bases
        self._lookup = Lookup(plan.owner, address.lookup if HERE.has_proc else None)
        self._senders = AgentSenders(processes, self._lookup)
        self._intake = Intake(self._senders, {name: agent.reporting for name, agent in AGENTS.items()}, wake)
        self._inherited = listening.inherited()
        self._bound: dict[Channel, socket.socket] = {}
        self._receivers: dict[Channel, listening.Receiver] = {}
        self._inode = 0  # of the socket, when it was bound
        self._problems: dict[Channel, Remark] = {}
        self._records: list[Draft] = []
        self._channels: tuple[Channel, ...] = ()
        self._gone: tuple[tuple[str, ...], tuple[str, ...]] = (), ()
        self._configured: dict[Base, tuple[object, connections.Connected]] = {}
        self._in_use = self._closed = False
        self._own_files = address.client, address.key, address.socket
        self._own_marks: list[object] = []  # their stamps at the last look
        self._looked, self._owes_a_look = 0, False  # at rest, most polls look only at those files
        self._stalls = _Stalls(options.settings.poll_seconds, has_backlog=bool(self._inherited))
        self._intake.stalled_since = self._stalls.since

    def resume(self, ledger: Reader) -> None:
        for entry in reversed(list(islice(ledger.of_kind(Kind.WITNESS, newest_first=True), _REPLAYED))):
            self._in_use = True
            if isinstance(report := entry.body and decode_witness_record(entry.body), Report) and not report.doubt:
                field, last = self._intake.agents[report.agent].last_event if report.agent in AGENTS else ("", "")
                sender = Sender(report.agent, report.sender, program_of(report.sender))
                if report.nested:
                    sender = Sender(report.agent, report.sender, sender.program, outer=sender)
                self._senders.remember(report.sender)
                self._intake.speakers.note(sender, report.session, leaves=report.payload.get(field) == last)

    def take(self) -> list[Draft]:
        if self._owes_a_look and not self._pace.resting:
            self._look()  # before the work that ended the rest is judged
        reports, tallies = self._intake.take()
        kept, unplaced = self._exclusion.sift(reports)
        for report, _, sender in unplaced:
            self._intake.lose(report.channel, "unplaced", sender, report.time)
        for report in (each.report for each in kept if not each.report.doubt):
            agent, file = AGENTS[report.agent], report.payload.get("session_file")
            if isinstance(file, str) and (base := self._plan.folders.learn_of(agent, file, self._bases())):
                self._watch(base)  # at the next poll, its calls would already count as unrecorded
        drafts, self._records = self._records, []
        drafts += (Draft(Kind.WITNESS, self._masked(each), stream_of(each.report.session)) for each in kept)
        return drafts + [draft(Kind.WITNESS, tally) for tally in tallies]

    @property
    def behind(self) -> bool:
        return bool(self._records) or self._intake.waiting

    @property
    def due(self) -> int | None:
        settled = clock.now() + SECOND if self._is_catching_up else None
        return min(filter(None, [self._intake.due, settled]), default=None)

    @property
    def complete(self) -> bool:
        return not self.behind and not self._is_catching_up

    @property
    def notes(self) -> Sequence[Remark]:
        return list(self._problems.values())

    def files_changed(self) -> None:
        gone = () if self._stalls.is_recent else self._senders.gone()
        unhooked = self._senders.unhooked() if self._receivers else ()
        if (gone, unhooked) != self._gone:
            self._gone = gone, unhooked
            self._records.append(draft(Kind.WITNESS, Gone(clock.now(), gone, unhooked)))

    def catch_up(self) -> None:
        self._intake.tally_soon()
        self._look()

    def poll(self) -> None:
        self._owes_a_look = True
        has_failed = self._problems or not all(each.alive for each in self._receivers.values())
        if self._pace.thorough or has_failed or self._own_marks != [*map(stamp_of, self._own_files)]:
            self._look()
        self._stalls.tick()

    def drain(self) -> list[Draft]:
        self.close()
        self._say_what_listens()
        self._intake.tally_soon()
        self._exclusion.give_up()
        drafts = self.take()
        while self.behind:
            drafts += self.take()
        return drafts

    def close(self) -> None:
        self._closed = True
        while self._receivers:
            self._receivers.popitem()[1].close()
        while self._bound:
            self._bound.popitem()[1].close()

    @property
    def _is_catching_up(self) -> bool:
        return bool(self._receivers) and self._stalls.is_recent

    def _masked(self, queued: Queued) -> bytes:
        """Returns the report's body with erased secrets masked, as they are in new lines of a transcript."""
        if not (masks := erased_secrets.found_in(queued.body, self._masks)):
            return queued.body
        return msgspec.json.encode(replace(queued.report, payload=erased_secrets.covered(queued.report.payload, masks)))

    def _look(self) -> None:
        self._owes_a_look, self._own_marks = False, [*map(stamp_of, self._own_files)]
        if self._closed:
            return
        for channel, needed in (("hook", self._address.client), ("otlp", self._address.key)):
            self._listen(channel, needed)  # type: ignore[arg-type]
        self._say_what_listens()
        self._in_use |= bool(self._receivers or self._problems)
        if self._in_use:
            began = clock.now()
            self._records += (draft(Kind.WITNESS, each) for each in self._changed_settings())
            self._looked = began

    def _listen(self, channel: Channel, needed: Path) -> None:
        """Starts, replaces or stops a channel's receiver. `connect` asks for the channel by creating `needed`."""
        address, is_wanted = self._address, channel in self._inherited or os.path.exists(needed)
        is_replaced = channel == "hook" and channel in self._receivers and _inode(address.socket) != self._inode
        if (old := self._receivers.get(channel)) and (is_replaced or not old.alive or not is_wanted):
            self._receivers.pop(channel).close()
            if is_replaced:
                self._inherited.pop(channel, None)
            if (is_replaced or not is_wanted) and channel in self._bound:
                self._bound.pop(channel).close()
            if is_wanted:
                self._intake.lose(channel, "cut off", since=self._stalls.last)
        self._problems.pop(channel, None)
        if channel in self._receivers or not is_wanted:
            return
        try:
            listener = self._listener(channel)
            if channel == "hook":
                receiver: listening.Receiver = HookReceiver(
                    listener, self._intake, self._plan.owner, self._answer_memory
                )
                self._inode = _inode(address.socket)
            else:
                receiver = OtlpReceiver(listener, self._intake, self._lookup, address, self._plan.owner)
            receiver.start()
            self._receivers[channel] = receiver
        except (OSError, RuntimeError) as error:
            where = address.socket if channel == "hook" else f"port {address.port}"
            why = getattr(error, "strerror", None) or error
            self._problems[channel] = Remark(f"Agents' reports cannot be received on {where}: {why}.")

    def _listener(self, channel: Channel) -> socket.socket:
        """Returns a duplicate of the channel's listening socket, so that a failed receiver can be replaced."""
        if channel in self._inherited:
            return self._inherited[channel].dup()
        if self._address.lookup:  # the isolated daemon has a private network and cannot create the socket
            raise RuntimeError("the service was started without its socket")
        if channel not in self._bound:
            address, owner = self._address, self._plan.owner
            self._bound[channel] = (
                listening.bind_socket(address, owner) if channel == "hook" else listening.bind_port(address)
            )
        return self._bound[channel].dup()

    def _say_what_listens(self) -> None:
        channels = tuple(self._receivers) + (("plugin",) if "hook" in self._receivers else ())
        if set(channels) != set(self._channels):
            self._channels = channels
            self._records.append(draft(Kind.WITNESS, Listening(clock.now(), channels)))

    def _changed_settings(self) -> Iterator[Configured]:
        for base in (each for each in self._bases() if each.agent in connections.CONNECTABLE):
            where = base.agent, Path(self._plan.folders.folder_of(base)), self._plan.owner, Path(self._plan.home)
            if not AGENTS[base.agent].is_own_folder(str(where[1])):
                continue
            before, was = self._configured.get(base, (None, None))
            if (marks := [stamp_of(path) for path in connections.files(*where)]) == before:
                continue
            state = connections.state(*where)
            self._configured[base] = marks, state
            if state != was:
                since = self._looked if was else 0
                yield Configured(
                    clock.now(), base.agent, base.path, state.state, state.channel or "", state.why or "", since
                )
        states = self._configured.items()
        self._intake.exporting = {base.agent for base, (_, state) in states if state.channel == "otlp"}


class _Stalls:
    """Notices, by the loop's regular polls, that the daemon was stopped or starved while agents went on."""

    def __init__(self, poll_seconds: float, *, has_backlog: bool) -> None:
        """`has_backlog`: the service manager has been listening, so the start counts as the end of a stall."""
        self.last = self._began = clock.now()
        self._longest, self._ticked = poll_seconds + 1, -math.inf if has_backlog else time.monotonic()
        self._over = 0.0

    def tick(self) -> None:
        if self._is_overdue:
            self._began, self._over = self.last, time.monotonic() + _CATCH_UP_SECONDS
        self.last, self._ticked = clock.now(), time.monotonic()

    @property
    def is_recent(self) -> bool:
        return self._is_overdue or time.monotonic() < self._over

    def since(self) -> int | None:
        return self.last if self._is_overdue else self._began if self.is_recent else None

    @property
    def _is_overdue(self) -> bool:
        return time.monotonic() - self._ticked > self._longest


def _inode(path: Path) -> int:
    return (stamp_of(path) or (0,))[0]
