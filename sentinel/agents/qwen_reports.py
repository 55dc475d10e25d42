"""What Qwen Code's hooks report, and the same parts of its transcript."""

import re
from collections.abc import Iterator

from sentinel.agents.fields import Json, as_object, as_objects, as_statuses, as_text
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical, signal_of

SHELL_TOOLS = ("run_shell_command", "monitor")
_SIGNALS = {
    "SessionStart": Signal.START,
    "UserPromptSubmit": Signal.PROMPT,
    "Stop": Signal.IDLE,
    "SessionEnd": Signal.END,
}
_END = re.compile(r"\nExit Code: (\S{1,9})\nSignal: \S{1,20}\nProcess Group PGID: \S{1,9}")
# After their reports, it shortens the results of a turn that are too long together.
_SHORTENED = ("Tool output truncated", "<persisted-output>")


def read(payload: Json) -> Reported | None:
    event = payload.get("hook_event_name")
    if event == "SessionDelete":
        return Reported(Signal.DELETION, about=as_text(payload.get("deleted_session_id")) or "")
    if event not in ("PreToolUse", "PostToolBatch"):
        return signal_of(payload, _SIGNALS)
    ended = event == "PostToolBatch"
    calls = as_objects(payload.get("tool_calls")) if ended else [payload]
    return Reported(Signal.CALL, tuple(_call(each, ended, bool(payload.get("agent_id"))) for each in calls))


def _call(call: Json, ended: bool, by_helper: bool) -> ReportedCall:
    identity, tool = as_text(call.get("tool_call_id")) or "", as_text(call.get("tool_name")) or ""
    given, parts = call.get("tool_input"), as_objects(as_object(call.get("tool_response")).get("response_parts"))
    command = shell_command(tool, given, SHELL_TOOLS)[0]
    output, status = _output(as_object(parts[0].get("functionResponse")) if parts else {})
    return ReportedCall(
        identity,
        tool,
        given,
        command,
        ended,
        output,
        statuses=as_statuses(status),
        # No transcript has the calls of the helper that keeps its memory, of a slash command, or of a script.
        optional=by_helper or identity.startswith(f"{tool}-") or ":code:" in identity,
        detached=tool == "monitor" or bool(as_object(given).get("is_background")),
    )


def tell(row: Json) -> Iterator[Told]:
    details = as_object(row.get("toolCallResult"))
    stopped = details.get("errorType") == "execution_denied" and details.get("executionStatus") != "not_started"
    for part in as_objects(as_object(row.get("message")).get("parts")):
        if request := as_object(part.get("functionCall")):
            loose = request.get("name") not in SHELL_TOOLS  # it mends paths, and a person may change an edit
            yield Told(str(request.get("id")), Part.INPUT, (canonical(request.get("args")),), loose)
        elif (answer := as_object(part.get("functionResponse"))) and (text := _output(answer)[0]) is not None:
            yield Told(str(answer.get("id")), Part.OUTPUT, (text,), stopped or text.startswith(_SHORTENED))


def _output(answer: Json) -> tuple[str | None, str | None]:
    """Without what another hook adds after a command's last line; and that command's exit status."""
    response = as_object(answer.get("response"))
    text = as_text(response.get("error", response.get("output")))
    ends = list(_END.finditer(text or "")) if answer.get("name") in SHELL_TOOLS else []
    return (text[: ends[-1].end()], ends[-1][1]) if text and ends else (text, None)
