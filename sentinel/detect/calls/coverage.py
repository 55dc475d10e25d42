"""Decides whether the host would have seen a call's shell, had there been one. An accusation rests on this."""

from dataclasses import dataclass

from sentinel.detect.calls.pairing import window
from sentinel.detect.calls.session_processes import Ties
from sentinel.index.record import Record
from sentinel.index.shell_calls import Launch, ShellCall
from sentinel.model.host import Exec


@dataclass(frozen=True)
class Covered:
    process: Launch
    exec: Exec
    entries: tuple[int, ...]


def covering(call: ShellCall, record: Record, ties: Ties) -> Covered | str | None:
    """What covers the call, or why nothing does. None if there is no host evidence for that time at all."""
    claims, lineage = record.claims, record.lineage
    end = max(call.ended or call.time, call.time)
    if claims.clock_was_set(*window(call)):
        return "the clock was set back at about that time"
    if (span_entry := claims.span_over(call.time, end)) is None:
        return None
    earlier = [start for start in map(claims.launch, ties.or_likely(call)) if start and start.time <= call.time]
    if not earlier:
        return "the host evidence does not show this session's agent process start"
    prompt = claims.last_prompt(call.agent, call.session, call.time)
    # A turn that began after a process was last seen may have been served by one that the host never saw.
    alive = [start for start in earlier if lineage.last_sign(start.pid, start.time) >= prompt]
    if not alive:
        return "the session was continued by a process that the host evidence does not show"
    if (followed := min(map(claims.followed_until, alive))) < end:
        return f"the host evidence has a gap since this session's agent process started{claims.gap_after(followed)}"
    process = max(alive, key=lambda start: start.time)
    event = lineage.event(process.entry, process.position)
    if not isinstance(event, Exec):
        return "the host evidence for this session's agent process was erased"
    return Covered(process, event, (process.entry, span_entry))
