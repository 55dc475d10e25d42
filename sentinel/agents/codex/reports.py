"""What Codex's log export or its hooks report, and the same parts of its transcript."""

import re
from collections.abc import Iterator

from sentinel.agents.codex import commands
from sentinel.agents.codex.records import CALLS, OUTPUTS
from sentinel.agents.fields import Json, as_object, as_objects, as_text, try_object
from sentinel.agents.tools import PATCH_COMMAND, shell_command
from sentinel.agents.witnessing import Part, Reported, ReportedCall, Signal, Told, canonical, ends_of, signal_of
from sentinel.model.clock import parse_time
from sentinel.model.witness import Reporting

_EXPORTED = {"codex.conversation_starts": Signal.START, "codex.user_prompt": Signal.PROMPT}
_HOOKS = {"SessionStart": Signal.START, "UserPromptSubmit": Signal.PROMPT, "Stop": Signal.IDLE}
_IN_SCRIPT = "exec-"  # the prefix of the id of a call that a code-mode script made
# The tools whose results are exported just as they are recorded.
_VERBATIM = frozenset({*commands.SHELL_TOOLS, "write_stdin", "exec", "wait", PATCH_COMMAND})
_WARNING = re.compile(r"(Warning: truncated output \(original token count: \d+\)\n)?Total output lines: \d+\n\n")
_GAP = re.compile(r"…\d+ (tokens|chars) truncated…|\n\n\.\.\. command output truncated for persistence \.\.\.\n\n")
_PICTURE, _EXPORTED_PICTURE = "<image>", re.compile(r"<image data URL omitted: \d+ bytes>")
_ABORTED = re.compile(r"(Wall time: \S+ seconds\n)?aborted( by user.{0,40})?")
_BODY = "\nOutput:\n"  # ends Codex's own words about a command
_CALL_FIELDS = ("event.timestamp", "call_id", "tool_name", "tool_namespace")

# What is kept of the log export, which also carries prompts, the account's address and every streamed event.
REPORTING = Reporting(
    piped=True,
    piped_tools=frozenset({"exec_command"}),
    exported_session="conversation.id",
    exported={
        "codex.conversation_starts": ("event.timestamp", "app.version"),
        "codex.user_prompt": ("event.timestamp",),
        "codex.tool_decision": (*_CALL_FIELDS, "decision", "source"),
        "codex.tool_result": (
            *_CALL_FIELDS,
            *("tool_result_seq", "arguments", "output", "output_truncated", "success", "duration_ms", "mcp_server"),
        ),
    },
)


def read(payload: Json) -> Reported | None:
    if "hook_event_name" in payload:
        return _hook(payload)
    event, time = str(payload.get("event.name")), parse_time(payload.get("event.timestamp"))
    call, tool = as_text(payload.get("call_id")) or "", as_text(payload.get("tool_name")) or ""
    if event == "codex.tool_decision":
        return Reported(Signal.CALL, (ReportedCall(call, tool, None),), time)
    if event == "codex.tool_result":
        return Reported(Signal.CALL, (_result(call, tool, payload),), time)
    return Reported(_EXPORTED[event], time=time) if event in _EXPORTED else None


def _result(call: str, tool: str, payload: Json) -> ReportedCall:
    given, output = _input(payload.get("arguments")), as_text(payload.get("output")) or ""
    is_shell, scripted = tool in commands.SHELL_TOOLS, call.startswith(_IN_SCRIPT)
    command = commands.command_of(as_object(given)) if is_shell else shell_command(tool, given, ())[0]
    statuses = commands.outcome_of_output(output)[1] if is_shell else ()
    whole = str(payload.get("output_truncated")).lower() != "true"
    return ReportedCall(
        call,
        tool,
        given,
        command,
        ended=True,
        output=_EXPORTED_PICTURE.sub(_PICTURE, _without_warning(output)) if whole else None,
        printed=output.partition(_BODY)[2] if whole and statuses else None,
        statuses=statuses,
        # Of a script's calls only commands are recorded, and not those that failed or had yet to end.
        optional=scripted and (statuses != (0,) or PATCH_COMMAND in (command or "")),
        scripted=scripted,
        detached=commands.is_running(output),
    )


def _hook(payload: Json) -> Reported | None:
    """Reads a hook's report. Hooks give no exit status, and name tools and inputs as Claude Code does."""
    if (event := payload["hook_event_name"]) not in ("PreToolUse", "PostToolUse"):
        return signal_of(payload, _HOOKS)
    call, tool = as_text(payload.get("tool_use_id")) or "", as_text(payload.get("tool_name")) or ""
    command = shell_command(tool, payload.get("tool_input"), ("Bash",))[0]
    optional = tool != "Bash" or call.startswith(_IN_SCRIPT)
    printed = as_text(payload.get("tool_response")) if tool == "Bash" else None
    printed = printed and _EXPORTED_PICTURE.sub(_PICTURE, _without_warning(printed))
    ended = event == "PostToolUse"
    return Reported(Signal.CALL, (ReportedCall(call, tool, None, command, ended, printed=printed, optional=optional),))


def tell(row: Json) -> Iterator[Told]:
    item = as_object(row.get("payload"))
    kind, call = item.get("type"), str(item.get("call_id"))
    if kind in CALLS and kind != "local_shell_call":
        yield Told(call, Part.INPUT, (canonical(_input(item.get("arguments", item.get("input")))),))
    elif kind in OUTPUTS:
        blocks = as_objects(item.get("output"))
        texts = [_block(each) for each in blocks] if blocks else [commands.output_of(item)]
        text = _without_warning("\n".join(each for each in texts if each.strip()))
        text = _EXPORTED_PICTURE.sub(_PICTURE, text)
        yield Told(call, Part.OUTPUT, ends_of(text, _GAP), loose=bool(_ABORTED.fullmatch(text)))
        if _BODY in text and not commands.is_running(text):
            yield Told(call, Part.BODY, ends_of(text.partition(_BODY)[2], _GAP))
    elif kind == "task_complete":
        yield Told("", Part.TURN_END)
    elif (run := commands.execution_in(item)) and (call := str(run.get("id"))).startswith(_IN_SCRIPT):
        # What a background process prints may still come in after the result.
        yield Told(call, Part.PRINTED, ends_of(as_text(run.get("aggregated_output")) or "", _GAP), loose=True)


def is_verbatim(tool: str) -> bool:
    return tool in _VERBATIM


def _block(block: Json) -> str:
    return _PICTURE if "image_url" in block else as_text(block.get("text")) or ""


def _input(given: object) -> object:
    return try_object(as_text(given)) or ({} if given in ("{}", "") else given)


def _without_warning(text: str) -> str:
    """Removes the warning that Codex puts before an output that it truncated."""
    return _WARNING.sub("", text)
