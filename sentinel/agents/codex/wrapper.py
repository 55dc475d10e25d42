"""Recovers a call's command from the process that Codex starts for it.

    codex --codex-run-as-process-setup … [codex-linux-sandbox … --] bash -c "RESTORE SNAPSHOT; exec 'bash' -c 'COMMAND'"

A call that asks for no login shell has the command in the place of that script.
"""

import re
from collections.abc import Sequence

from sentinel.shell.syntax import WORD, unquote
from sentinel.shell.wrappers import plain_command

_SETUP = "--codex-run-as-process-setup"
_SETUP_FOLDER = 6
_SNAPSHOT = re.compile(r"__CODEX_SNAPSHOT_|if \. '[^']*/shell_snapshots/")
_THREE_WORDS = re.compile(rf"({WORD}) ({WORD}) ({WORD})(?!\S)", re.DOTALL)
_EXEC = re.compile(r"\n\nexec (?='[^'\n]*' -l?c ')")


def unwrap(argv: Sequence[str]) -> str | None:
    set_up = list(argv[1:2]) == [_SETUP]
    script = plain_command(argv[-3:] if set_up else argv)
    if script is None or not _SNAPSHOT.match(script):
        return script if set_up else None
    words = _THREE_WORDS.match(_EXEC.split(script, maxsplit=1)[-1])
    return plain_command(list(map(unquote, words.groups()))) if words else None


def is_own_work(argv: Sequence[str]) -> bool:
    """The thread that consolidates Codex's memories runs commands in their folder, and keeps no rollout."""
    folder = argv[_SETUP_FOLDER] if len(argv) > _SETUP_FOLDER and argv[1] == _SETUP else ""
    return folder.endswith("/.codex/memories")
