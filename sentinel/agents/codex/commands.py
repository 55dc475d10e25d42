"""The command that a Codex call asks for, and what its output says became of it."""

import re
import shlex

from sentinel.agents.fields import Json, as_object, as_statuses, as_text, as_texts, basename, try_object
from sentinel.model.calls import Outcome

SHELL_TOOLS = frozenset({"exec_command", "shell", "shell_command", "local_shell", "container.exec"})

_SHELL = re.compile(r"(ba|z|da|k)?sh")
_OTHER_SHELL = re.compile(r"(pwsh|powershell|cmd|fish|nu|t?csh|xonsh|elvish)(\.exe)?", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\w+ failed: CreateProcess|failed to parse function arguments|unsupported call|(exec command|patch) rejected"
)
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?[0-9]+)$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID", re.MULTILINE)


def command_of(arguments: Json) -> str | None:
    command = arguments.get("cmd", arguments.get("command"))
    argv = as_texts(command)
    if len(argv) == 3 and argv[1] in ("-c", "-lc") and _SHELL.fullmatch(basename(argv[0])):
        return argv[2]
    if len(argv) >= 3 and argv[-2].lower() in ("-c", "-lc", "-command", "/c") and is_other_shell(argv[0]):
        return argv[-1]
    return shlex.join(argv) if argv else as_text(command)


def is_other_shell(shell: object) -> bool:
    """Whether this names a shell, such as PowerShell or fish, whose processes `wrapper` does not read."""
    return isinstance(shell, str) and bool(_OTHER_SHELL.fullmatch(basename(shell.replace("\\", "/"))))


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
