"""Traces a process to the call, or the agent, that it came from."""

from dataclasses import dataclass

from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.model.clock import SECOND
from sentinel.model.host import Exec
from sentinel.model.rules import Origin

_SLACK = 2 * SECOND
_REMEMBERED = 4096


@dataclass(frozen=True, slots=True)
class Provenance:
    origin: Origin = "other"
    agent: str | None = None
    process: str | None = None  # the key of the agent's process
    session: str | None = None
    call: str | None = None
    command: str | None = None  # the command that the call's shell was given
    cwd: str | None = None  # where that shell began
    shell: int | None = None  # its pid


class Origins:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._known: dict[str, Provenance] = {}

    def trace(self, pid: int, time: int) -> tuple[Provenance, Exec | None, Exec | None]:
        """Returns where the process came from, the program that it runs, and its parent's program."""
        own = parent = None
        unknown, found = list[Exec](), Provenance()
        for image in self._record.lineage.images(pid, time, to_the_root=True):  # or nesting would hide a command
            if image.pid == pid:
                own = own or image.exec
            else:
                parent = parent or image.exec
            if parent and (known := self._known.get(key_of(image.exec))):
                found = known
                break
            unknown.append(image.exec)
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        for each in reversed(unknown):
            found = self._known[key_of(each)] = self._beneath(found, each)
        return found, own, parent

    def _beneath(self, above: Provenance, event: Exec) -> Provenance:
        claims = self._record.claims
        if not (launch := claims.launch(key_of(event))):
            return above
        if launch.command is None:
            # An agent's binary is also its sandbox and its helpers, and what a call starts stays that call's doing.
            return above if above.agent else Provenance("agent", launch.agent, launch.key)
        shell = launch.command, event.cwd, event.pid
        if call := claims.call_for(launch, _SLACK):
            origin: Origin = "user" if self._record.activity.was_typed(call[0]) else "call"
            return Provenance(origin, launch.agent, above.process, call[1] or None, call[0], *shell)
        if launch.plain or above.origin == "call" or above.command == launch.command:
            return above
        return Provenance("call", launch.agent, above.process or launch.key, None, None, *shell)
