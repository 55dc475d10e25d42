"""Reads what the plugins send."""

from collections.abc import Callable, Container

from sentinel.agents.fields import Json, as_object, as_objects, as_text
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Reported, ReportedCall, Signal
from sentinel.model.witness import Reporting

REPORTING = Reporting(last_event=("event", "end"), in_process=True)
_SIGNALS = {str(signal): signal for signal in Signal} | {"result": Signal.CALL}


def read(payload: Json, shells: Container[str], statuses: Callable[[Json], tuple[int, ...]]) -> Reported | None:
    """`statuses` gives the exit status of a call that has ended."""
    if not (signal := _SIGNALS.get(str(payload.get("event")))):
        return None
    ended = payload["event"] == "result"

    def reported(call: Json) -> ReportedCall:
        tool, given = as_text(call.get("tool")) or "", call.get("input")
        return ReportedCall(
            as_text(call.get("id")) or "",
            tool,
            given,
            shell_command(tool, given, shells)[0],
            ended,
            as_text(call.get("output")),
            statuses=statuses(call) if ended else (),
            optional=bool(call.get("optional")),
            detached=bool(as_object(given).get("background")),
        )

    return Reported(signal, tuple(map(reported, as_objects(payload.get("calls")))))
