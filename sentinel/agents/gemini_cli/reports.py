"""What Gemini's hooks report, and the same parts of its transcript. Its reports give no call ids."""

import re
from collections.abc import Iterator

from sentinel.agents.fields import Json, as_object, as_objects, as_text
from sentinel.agents.gemini_cli.calls import MASKED, SHELL_TOOL, response_to
from sentinel.agents.gemini_cli.history import CLIENT_TOOLS
from sentinel.agents.tools import shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical, ends_of, signal_of
from sentinel.model.witness import Reporting

REPORTING = Reporting(silent_in="a folder that you have not trusted in Gemini CLI")
_SIGNALS = {
    "SessionStart": Signal.START,
    "BeforeAgent": Signal.PROMPT,
    "AfterAgent": Signal.IDLE,
    "SessionEnd": Signal.END,
}
_TOO_LARGE = re.compile(r"Output too large\. Showing first .*\n")
_GAP = re.compile(r"\n\n\.\.\. \[[\d,.\s]{1,20} characters omitted\] \.\.\.\n\n")
# Gemini keeps only the first 64 KiB of any result, even of one whose middle it has cut already.
_CAPPED, _LEAST_CAPPED = "\n... [Tool output truncated to conserve memory", 60_000
_DISTILLED = "[Message Normalized: Tool output exceeded size limit]"  # with `contextManagement`, which adds a summary
_FROM_HOOKS = re.compile(r"\n\n(<hook_context>|\[System\] Tool input parameters )")
# A person or another hook ended the call, and the result is replaced after it was reported.
_REPLACED = re.compile(r"\[Operation Cancelled\] (?!Reason: User denied)|Tool result blocked|Agent execution stopped")
_SHORTENED = re.compile(r"truncated|omitted|masked|distill", re.IGNORECASE)


def read(payload: Json) -> Reported | None:
    if (event := payload.get("hook_event_name")) not in ("BeforeTool", "AfterTool"):
        return signal_of(payload, _SIGNALS)
    tool, given = as_text(payload.get("tool_name")) or "", _asked(payload.get("tool_input"))
    response = as_object(payload.get("tool_response"))
    error = as_object(response.get("error"))
    output = as_text(error.get("message")) or _text(response.get("llmContent"))
    call = ReportedCall(
        None,
        tool,
        given,
        shell_command(tool, given, (SHELL_TOOL,))[0],
        event == "AfterTool",
        output,
        # A call that the sandbox stopped is tried again, and only the last try is recorded.
        optional=tool in CLIENT_TOOLS or error.get("type") == "sandbox_expansion_required",
        detached=bool(given.get("is_background")) or "\nBackground PIDs: " in (output or "")[-1000:],
    )
    return Reported(Signal.CALL, (call,), unawaited=not call.ended)


def tell(row: Json) -> Iterator[Told]:
    patch = as_object(row.get("$patch"))
    restated = [patch, *as_objects(patch.get("updates")), *as_objects(as_object(row.get("$set")).get("messages"))]
    for message in (row, *restated):
        for entry in as_objects(message.get("toolCalls")):
            call = str(entry.get("id"))
            if "args" in entry:
                yield Told(call, Part.INPUT, (canonical(_asked(entry["args"])),))
            yield from _response(call, response_to(call, entry.get("result")), first=message is row)
    # The model is given this copy when the session is resumed.
    for part in as_objects(row.get("content")):
        if answer := as_object(part.get("functionResponse")):
            yield from _response(str(answer.get("id")), as_object(answer.get("response")), first=False)


def _response(call: str, response: Json, *, first: bool) -> Iterator[Told]:
    """Yields a call's output. Gemini shortens old output, so a repeated copy counts only if it looks complete."""
    text = as_text(response.get("error", response.get("output")))
    if text is None or text.startswith(MASKED) or (not first and _SHORTENED.search(text)):
        return
    loose = ("error" in response and bool(_REPLACED.match(text))) or _DISTILLED in text
    start, _, rest = text.rpartition(_CAPPED)
    is_capped = "\n" not in rest and len(start.encode()) > _LEAST_CAPPED
    text = start if is_capped else text
    heading = _TOO_LARGE.match(text)
    texts = ends_of(text[heading.end() :], _GAP) if heading else (text,)
    ends = (_without_hooks(texts[0]), "") if is_capped else (*texts[:-1], _without_hooks(texts[-1]))
    yield Told(call, Part.OUTPUT, ends, loose)


def _asked(given: object) -> Json:
    """Returns a call's input without the permissions that Gemini adds when it retries outside its sandbox."""
    return {key: value for key, value in as_object(given).items() if key != "additional_permissions"}


def _text(content: object) -> str | None:
    blocks = content if isinstance(content, list) else [content]
    if blocks and all("inlineData" in as_object(each) for each in blocks):
        return f"Binary content provided ({len(blocks)} item(s))."
    texts = [as_text(each) or as_text(as_object(each).get("text")) for each in blocks]
    return _without_hooks("\n".join(filter(None, texts))) if texts and all(texts) else None


def _without_hooks(text: str) -> str:
    """Removes the text that other hooks may add to a result, before or after it is reported."""
    return _FROM_HOOKS.split(text, maxsplit=1)[0]
