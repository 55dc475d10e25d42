"""Recovers a call's command from the arguments of the shell that Claude Code starts for it.

    bash -c "source SNAPSHOT … && eval 'COMMAND' < /dev/null && pwd -P >| TMP/claude-XXXX-cwd"

The preamble varies and holds a quoted 'eval' of its own, so the script is read word by word from the left.
"""

import re
from collections.abc import Sequence

from sentinel.agents.fields import basename
from sentinel.shell.syntax import WORD, unquote
from sentinel.shell.wrappers import POSIX_SHELL

_SCRIPT = re.compile(
    rf"(?:(?:{WORD}\s+)*?&&\s+)?eval\ (?P<command>{WORD})(?:\ \\?<\ /dev/null)?\ &&\ pwd\ -P\ >\|\ {WORD}",
    re.DOTALL,
)

# With the sandbox on, the agent lists the environment's names through the same wrapper, with no call. Only these
# words may occur in that probe, so that nothing can be run under its cover.
_PROBE_END = "--- claude-code-env-keys ---'"
_PROBE_WORDS = frozenset(
    {"if", "then", "else", "fi", "while", "do", "done", "case", "in", "esac", "builtin", "echo", "typeset", "compgen"}
    | {"export", "read", "declare", "line", "IFS", "ZSH_VERSION", "claude", "code", "env", "keys", "test"}
    | {"_", "e", "n", "p", "r", "x"}
)


def unwrap(argv: Sequence[str]) -> str | None:
    if len(argv) < 3 or "-c" not in argv[1:-1] or not POSIX_SHELL.fullmatch(basename(argv[0])):
        return None
    match = _SCRIPT.fullmatch(argv[-1]) if " && pwd -P >| " in argv[-1] else None
    if not match:
        return None
    command = unquote(match["command"])
    return None if _is_probe(command) else command


def _is_probe(command: str) -> bool:
    return command.endswith(_PROBE_END) and set(re.findall(r"\w+|[<>(`/?~.]", command)) <= _PROBE_WORDS
