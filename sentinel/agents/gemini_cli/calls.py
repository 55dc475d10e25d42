"""Gemini's tool calls and their results."""

import re
from collections import Counter
from collections.abc import Iterator

from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text
from sentinel.model.calls import Call, Outcome, Result
from sentinel.model.clock import parse_time

SHELL_TOOL = "run_shell_command"
MASKED = "<tool_output_masked>"

FINISHED = ("success", "error", "cancelled")
_ENDING = re.compile(
    r"(?:\nExit Code: (\S+))?((?:\nSignal: .*)?)(?:\nBackground PIDs: .*)?\nProcess Group PGID: \d+\s*$"
)
_REFUSAL = re.compile(
    r"Tool execution (for .* )?denied|\[Operation Cancelled\] Reason: User denied|Path not in workspace"
    r"|Tool \".*\" not found|params/|Command rejected"
)


def numbered(entries: object) -> Iterator[tuple[Json, int]]:
    """Yields each item of `toolCalls`, with the number of earlier items that have the same id."""
    counts: Counter[str | None] = Counter()
    for entry in as_objects(entries):
        yield entry, counts[call := as_text(entry.get("id"))]
        counts[call] += 1


def result_of(call: Call, entry: Json, response: Json) -> Result | None:
    status, time = entry.get("status"), parse_time(entry.get("timestamp"))
    if status not in FINISHED:
        return None
    if status == "success":
        return Result(call.id, Outcome.RAN, time, statuses_of(response) if call.tool == SHELL_TOOL else ())
    return Result(call.id, outcome_of_error(response), time)


def response_to(call: str, parts: object) -> Json:
    """Finds one call's response. A patched result holds the responses of a whole batch."""
    responses = (as_object(part.get("functionResponse")) for part in as_objects(parts))
    return next((as_object(each.get("response")) for each in responses if each.get("id", call) == call), {})


def outcome_of_error(response: Json) -> Outcome:
    """A command that the sandbox stopped is an error too, though it ran."""
    return Outcome.NOT_RUN if _REFUSAL.match(as_text(response.get("error")) or "") else Outcome.UNKNOWN


def printed(output: str) -> str:
    """What a command printed, without the agent's words around it."""
    text = (output.partition("Output: ")[2] or output).removesuffix("</untrusted_context>")
    ending = _ENDING.search(text, max(len(text) - 1000, 0))
    return text[: ending.start()] if ending else text


def statuses_of(response: Json) -> tuple[int, ...]:
    output = as_text(response.get("output")) or ""
    ending = _ENDING.search(output[-1000:].removesuffix("</untrusted_context>"))
    if not ending or MASKED in output or ending[2] not in ("", "\nSignal: (none)"):
        return ()
    return as_statuses(ending[1] or 0)
