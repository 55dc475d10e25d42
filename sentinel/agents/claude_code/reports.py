"""What Claude Code's hooks report, and the same parts of its transcript."""

from collections.abc import Iterator

from sentinel.agents import parts
from sentinel.agents.claude_code.records import SHELL_TOOLS
from sentinel.agents.claude_code.steps import EXIT_CODE
from sentinel.agents.fields import Json, as_object, as_objects, as_text
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical

_SIGNALS = {
    "SessionStart": Signal.START,
    "UserPromptSubmit": Signal.PROMPT,
    "Stop": Signal.IDLE,
    "SessionEnd": Signal.END,
    "PreCompact": Signal.COMPACTION,
    "ConfigChange": Signal.SETTINGS,
}
_CLEARED = "[Old tool result content cleared]"


def read(payload: Json) -> Reported | None:
    event, persona = payload.get("hook_event_name"), as_text(payload.get("agent_type")) or ""
    if event not in ("PreToolUse", "PostToolBatch"):
        return Reported(signal, persona=persona) if (signal := _SIGNALS.get(str(event))) else None
    ended = event == "PostToolBatch"
    calls = tuple(_call(each, ended) for each in (as_objects(payload.get("tool_calls")) if ended else [payload]))
    return Reported(Signal.CALL, calls, unawaited=not ended, persona=persona, aside=bool(payload.get("agent_id")))


def _call(call: Json, ended: bool) -> ReportedCall:
    """Only the result's input is as the model gave it. Before a call, paths are resolved and numbers converted."""
    tool, given = as_text(call.get("tool_name")) or "", call.get("tool_input")
    return ReportedCall(
        as_text(call.get("tool_use_id")) or "",
        tool,
        given,
        shell_command(tool, given, SHELL_TOOLS)[0],
        ended,
        _text(call["tool_response"]) if "tool_response" in call else None,
        detached=tool == "Monitor" or bool(as_object(given).get("run_in_background")),
    )


def tell(row: Json) -> Iterator[Told]:
    for block in as_objects(as_object(row.get("message")).get("content")):
        if block.get("type") == "tool_use" and row.get("type") == "assistant":
            yield Told(str(block.get("id")), Part.INPUT, (canonical(block.get("input")),))
        elif block.get("type") == "tool_result" and (text := _text(block.get("content"))) != _CLEARED:
            if not block.get("is_error") and _hides_failure(text, row.get("toolUseResult")):
                text = f"(recorded as a success) {text}"
            yield Told(str(block.get("tool_use_id")), Part.OUTPUT, (text,))


def _hides_failure(text: str, details: object) -> bool:
    """A report has the status only in its text. A command that succeeds can print the same words."""
    printed = as_text(as_object(details).get("stdout")) or ""
    is_shell = isinstance(details, str) or "stdout" in as_object(details)
    return is_shell and bool(EXIT_CODE.match(text)) and not EXIT_CODE.match(printed.lstrip())


def _text(content: object) -> str:
    return parts.result(None, content).text
