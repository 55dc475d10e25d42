"""The shell that Gemini starts for a call, and what it does to the command first."""

import re
from collections.abc import Sequence

from sentinel.agents.fields import basename

_OPTIONS = "shopt -u promptvars nullglob extglob nocaseglob dotglob; "
_WRAPPERS = (
    re.compile(
        _OPTIONS + r"_bgpids_file=(?:[\w./+-]+|'[^'\n]*')\n"
        r"""\(\n  trap 'jobs -p > "\$_bgpids_file"' EXIT\n(.*)\n\)\n__code=\$\?\nexit \$__code""",
        re.DOTALL,
    ),
    re.compile(_OPTIONS + r"\{ (.*?);? \}; __code=\$\?; pgrep -g 0 >[\w./+-]+ 2>&1; exit \$__code;", re.DOTALL),
)
_INNER_SHELL = re.compile(r"(?:\S+/)?(?:sh|bash|zsh)\s+-c\s+(.*)", re.DOTALL | re.IGNORECASE)


def unwrap(argv: Sequence[str]) -> str | None:
    if len(argv) != 3 or argv[1] != "-c" or basename(argv[0]) != "bash":
        return None
    return next((match[1] for pattern in _WRAPPERS if (match := pattern.fullmatch(argv[2]))), None)


def as_run(command: str) -> str:
    """Gemini runs X in the place of `sh -c "X"`."""
    command = command.strip()
    if inner := _INNER_SHELL.fullmatch(command):
        command = inner[1]
        if len(command) > 1 and command[0] == command[-1] and command[0] in "'\"":
            command = command[1:-1]
    return command.strip()
