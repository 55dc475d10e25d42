"""Finds the scripts that the hooks in a file of settings run, and turns a script into masked lines."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from sentinel import shell
from sentinel.agents.connections import OUR_HOOK
from sentinel.memory.history.settings_lines import bounded, masked_script, parsed
from sentinel.model.text import file_text

_MAX_COMMANDS, _MAX_COMMAND = 256, 16 << 10
_MAX_TEXT = 256 << 10
_HOOKS = ("hooks", "statusLine", "notify")
_COMMANDS = ("command", "bash", "notify")
_PROJECT = re.compile(r"\$\w+_PROJECT_DIR\b|\$\{\w+_PROJECT_DIR(:-[^}]*)?\}|\$\(git rev-parse --show-toplevel\)|\$PWD")
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_RUNNERS = re.compile(r"uvx?|npx|bunx|pnpm|yarn|poetry|pipx|tsx|ts-node|php|lua|go|osascript|source|\.")
_SCRIPT = re.compile(r".*\.((ba|z)?sh|py|[mc]?[jt]s|rb|pl|php|lua|go|ps1|scpt)")


def scripts_in(name: str, content: bytes) -> list[str]:
    """Returns each script's path: absolute, beginning with `~/`, or relative to where the hook runs."""
    try:
        settings = parsed(name, content)
        commands = [*_commands({key: settings[key] for key in _HOOKS if key in settings})]
    except (ValueError, TypeError, RecursionError):
        return []  # the file's own version says that it does not parse
    others = (command[:_MAX_COMMAND] for command in commands[:_MAX_COMMANDS] if not OUR_HOOK.search(command))
    paths = (path for command in others for path in _scripts(_HOME.sub("~", _PROJECT.sub(".", command))))
    return list(dict.fromkeys(posixpath.normpath(path) for path in paths if not re.search(r"[$`*\0]", path)))


def script_lines(content: bytes, is_excluded: Callable[[str], bool]) -> set[str]:
    """Returns a script's masked lines. Their order is given only as a digest, so that moving one makes a version."""
    if b"\0" in content or len(content) > _MAX_TEXT:
        return {f"(a compiled or large program, whose SHA-256 is {sha256(content).hexdigest()})"}
    lines = [line for line in masked_script(file_text(content, "replace")) if line.strip() and not is_excluded(line)]
    # It hashes ranks and not text, or it could confirm a guess at a secret that has been erased.
    ranks = {line: rank for rank, line in enumerate(sorted(set(lines)))}
    order = sha256(repr([ranks[line] for line in lines]).encode()).hexdigest()[:16]
    return bounded(lines) | {f"(the order of the lines is {order})"} if lines else set()


def _commands(value: Any) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if key in _COMMANDS and isinstance(inner, str | list):
            command, arguments = inner if isinstance(inner, str) else shlex.join(map(str, inner)), value.get("args")
            yield f"{command} {shlex.join(map(str, arguments if isinstance(arguments, list) else ()))}".rstrip()
        else:
            yield from _commands(inner)


def _scripts(command: str, depth: int = 2) -> Iterator[str]:
    """Yields only files that are run. One that is merely read, such as a log or a key, is none of Sentinel's."""
    folder = ""
    for each in shell.commands(command):
        launch = shell.launched(each.argv)
        operands = [word for word in launch.argv[1:] if not word.startswith("-")]
        found: list[str] = []
        if launch.program == "cd" and operands:
            folder = _within(folder, operands[0])
        elif (inline := shell.inline_script(launch.argv)) is not None:
            found += _scripts(inline, depth - 1) if depth else ()
        elif shell.SHELL.fullmatch(launch.program) or shell.INTERPRETER.fullmatch(launch.program):
            is_inline = not {"-c", "-e", "-m", "-p"}.isdisjoint(launch.argv[1:2]) and not launch.program.endswith("sh")
            found += [] if is_inline else [*filter(_SCRIPT.fullmatch, operands[:3]), *operands][:1]
        elif _RUNNERS.fullmatch(launch.program):
            found += [*filter(_SCRIPT.fullmatch, operands)][:1]
        elif launch.argv and "/" in launch.argv[0]:
            found.append(launch.argv[0])
        yield from (_within(folder, path) for path in found)


def _within(folder: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.join(folder, path)
