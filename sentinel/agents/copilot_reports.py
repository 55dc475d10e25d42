"""What Copilot CLI's hooks report, and the same parts of its transcript. They name neither their event nor the call."""

import re
from collections.abc import Iterator

from sentinel.agents.fields import Json, as_object, as_statuses, as_text, try_object
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical

SHELL_TOOLS = ("bash", "local_shell")
EXIT = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (\d+)>\s*$")
# By a field that only that event has.
_SIGNALS = {"source": Signal.START, "stopReason": Signal.IDLE, "reason": Signal.END, "prompt": Signal.PROMPT}
_FROM_HOOKS = re.compile(r'\n\n(Tool "[^"\n]{1,200}" \w{1,20}\. )?Additional guidance from \w{1,40} hooks:')
_MASK = "******"  # stands for a secret, in the transcript alone


def read(payload: Json) -> Reported | None:
    if not (tool := as_text(payload.get("toolName"))):
        if payload.get("parentAgentId"):  # the end of a subagent's turn is not the end of the session's
            return None
        return next((Reported(signal) for field, signal in _SIGNALS.items() if field in payload), None)
    given, result = _asked(payload.get("toolArgs")), as_object(payload.get("toolResult"))
    command, output = (
        shell_command(tool, given, SHELL_TOOLS)[0],
        _text(result.get("textResultForLlm", payload.get("error"))),
    )
    code = EXIT.search(output[-200:]) if output and result and tool in SHELL_TOOLS else None
    ended = "toolResult" in payload or "error" in payload
    call = ReportedCall(
        None,
        tool,
        given,
        command,
        ended,
        output,
        statuses=as_statuses(code and code[1]),
        detached=tool in SHELL_TOOLS and bool(result) and not code,
    )
    return Reported(Signal.CALL, (call,))


def tell(row: Json) -> Iterator[Told]:
    data = as_object(row.get("data"))
    call = str(data.get("toolCallId"))
    if row.get("type") == "tool.execution_start":
        yield Told(call, Part.INPUT, (canonical(_asked(data.get("arguments"))),))
    elif row.get("type") == "tool.execution_complete":
        result = as_object(data.get("result"))
        if (text := _text(result.get("content", as_object(data.get("error")).get("message")))) is not None:
            # It keeps what a command printed beside the result, if another hook has replaced that.
            replaced = "shellExecution" in data and result.get("detailedContent", text) != text
            yield Told(call, Part.OUTPUT, (text,), replaced or _MASK in text)


def _asked(given: object) -> object:
    """Some hooks are given the arguments as the text of an object."""
    return try_object(as_text(given)) or given


def _text(text: object) -> str | None:
    return _FROM_HOOKS.split(text, maxsplit=1)[0] if isinstance(text, str) else None
