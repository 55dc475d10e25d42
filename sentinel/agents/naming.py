"""Names a process as a person would, without the wrapper that an agent puts around a command."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from sentinel.agents.fields import basename
from sentinel.agents.registry import unwrap
from sentinel.model.host import Process
from sentinel.model.text import shorten
from sentinel.model.views import FindingView


def command_line(exe: str, argv: Sequence[str]) -> str:
    wrapped = unwrap(argv)
    words = [basename(argv[0]), *argv[1:]] if argv else [basename(exe)]
    return wrapped[1] if wrapped else shlex.join(filter(None, words))


def unwrapped(argv: tuple[str, ...]) -> tuple[str, ...]:
    wrapped = unwrap(argv)
    return (basename(argv[0]), "-c", wrapped[1]) if wrapped else argv


def named_process(process: Process) -> str:
    command = command_line(process.exe, process.argv)
    return f"`{shorten(command, 100)}` (pid {process.pid})" if command else f"pid {process.pid}"


def without_wrappers(finding: FindingView) -> FindingView:
    """Returns the finding with the agents' shell wrappers removed from its actor and the actor's ancestors."""
    if not (actor := finding.actor):
        return finding
    ancestors = tuple(replace(each, argv=unwrapped(each.argv)) for each in actor.ancestors)
    return replace(finding, actor=replace(actor, argv=unwrapped(actor.argv), ancestors=ancestors))
