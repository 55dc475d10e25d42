"""Reads the command of a Codex call, and its outcome from the call's output."""

import re
import shlex
from urllib.parse import unquote

from sentinel.agents.fields import Json, as_object, as_statuses, as_text, as_texts, basename, text_of, try_object
from sentinel.model.calls import Outcome
from sentinel.shell.wrappers import OTHER_SHELL, POSIX_SHELL

SHELL_TOOLS = frozenset({"exec_command", "shell", "shell_command", "local_shell", "container.exec"})

_REFUSAL = re.compile(
    r"\w+ failed: CreateProcess|failed to parse function arguments|unsupported call|(exec command|patch) rejected"
)
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?[0-9]+)$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID", re.MULTILINE)


def arguments_of(call: Json) -> Json:
    given = call.get("action" if call.get("type") == "local_shell_call" else "arguments")
    return as_object(given) or try_object(as_text(given))


def output_of(answer: Json) -> str:
    output = answer.get("output")
    return text_of(output.get("content") if isinstance(output, dict) else output)


def execution_in(event: Json) -> Json:
    """The record of a command that has ended, if the event is one or holds one."""
    item = as_object(event.get("item"))
    if event.get("type") == "item_completed" and item.get("type") == "CommandExecution":
        return item
    return event if event.get("type") == "exec_command_end" else {}


def folder_of(execution: Json) -> str | None:
    cwd = as_text(execution.get("cwd"))
    return unquote(cwd.removeprefix("file://")) if cwd and cwd.startswith("file://") else cwd


def command_of(arguments: Json) -> str | None:
    command = arguments.get("cmd", arguments.get("command"))
    argv = as_texts(command)
    if len(argv) == 3 and argv[1] in ("-c", "-lc") and POSIX_SHELL.fullmatch(basename(argv[0])):
        return argv[2]
    if len(argv) >= 3 and argv[-2].lower() in ("-c", "-lc", "-command", "/c") and is_other_shell(argv[0]):
        return argv[-1]
    return shlex.join(argv) if argv else as_text(command)


def is_other_shell(shell: object) -> bool:
    """Whether this names a shell, such as PowerShell or fish, whose processes `unwrapped` does not read."""
    return isinstance(shell, str) and bool(OTHER_SHELL.fullmatch(basename(shell.replace("\\", "/"))))


def outcome_of_output(text: str) -> tuple[Outcome, tuple[int, ...]]:
    if text.startswith("{"):
        return Outcome.RAN, as_statuses(as_object(try_object(text).get("metadata")).get("exit_code"))
    if is_refusal(text):
        return Outcome.NOT_RUN, ()
    # The first match may lie in an echoed command; the last before the output is Codex's own.
    if codes := _EXIT.findall(_header(text)):
        return Outcome.RAN, as_statuses(codes[-1])
    return (Outcome.RAN if is_running(text) else Outcome.UNKNOWN), ()


def is_refusal(text: str) -> bool:
    return bool(_REFUSAL.match(text))


def is_running(text: str) -> bool:
    return bool(_RUNNING.search(_header(text)))


def outcome_of_execution(item: Json) -> tuple[Outcome, tuple[int, ...]]:
    statuses = as_statuses(item.get("exit_code"))
    never_started = item.get("status") == "failed" and not item.get("process_id") and item.get("exit_code") is None
    if item.get("status") == "declined" or never_started:
        return Outcome.NOT_RUN, ()
    return (Outcome.RAN if statuses or item.get("process_id") else Outcome.UNKNOWN), statuses


def _header(text: str) -> str:
    return text.partition("\nOutput:")[0]
