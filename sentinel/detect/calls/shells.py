"""The shells that agents started, each with the agent process above it and its exit."""

import msgspec

from sentinel.agents.registry import agent_of_process, unwrap
from sentinel.index.host import key_of
from sentinel.index.processes import Image
from sentinel.index.record import Record
from sentinel.index.shell_calls import Launch
from sentinel.model.host import Exec, Exit, HostEvent


class Shell(msgspec.Struct, frozen=True, eq=False, gc=False):
    launch: Launch
    exec: Exec
    agent: Image | None  # None if the host did not see the agent start
    exit: Exit | None
    entries: tuple[int, ...]

    @property
    def process(self) -> str | None:
        return key_of(self.agent.exec) if self.agent else None

    @property
    def status(self) -> int | None:
        """The shell's exit status, or None if its exit was not seen or a signal killed it."""
        return self.exit.status if self.exit and not self.exit.signal else None

    @property
    def events(self) -> tuple[HostEvent, ...]:
        return (self.exec, self.exit) if self.exit else (self.exec,)


def shell_of(launch: Launch, record: Record) -> Shell | None:
    """Returns the launch's shell, or None if it is nested in another, as a sandbox layer or a posing command is."""
    lineage = record.lineage
    own = lineage.event(launch.entry, launch.position)
    if not isinstance(own, Exec):
        return None
    agent = None
    for image in lineage.images(launch.pid, launch.time):
        if image.exec.pid == own.pid and image.exec.serial >= own.serial:
            continue
        if agent_of_process(image.exec.exe, image.exec.argv):
            agent = image
            break
        if unwrap(image.exec.argv) or (launch.plain and record.claims.launch(key_of(image.exec))):
            return None
    if launch.plain and agent is None:
        return None
    ended = lineage.exit(launch.pid, launch.time)
    # Past a gap, the pid's next exit may be another process's.
    if ended and not record.claims.is_followed(launch, ended[0].time):
        ended = None
    entries = tuple(sorted({launch.entry, ended[1] if ended else launch.entry}))
    return Shell(launch, own, agent, ended and ended[0], entries)
