"""Rough readings of shell text that need no parser, for the sealing process and for text that is read in bulk.

They know no here-document and no expansion. Anything else should use `syntax` or `reading`.
"""

import re
from collections.abc import Iterable

_WORD_OR_JOINT = re.compile(r"""(?:"[^"]{0,4096}"|'[^']{0,4096}'|\\.|[^\s"'\\;&|()<>])+|[;&|()\n]""")
_QUOTING = re.compile(r"""\\(.)|["']""")
_DETACHES = re.compile(r"(?<![&>|])&(?![&>])|\b(nohup|setsid|disown|crontab|systemd-run|launchctl|tmux|screen)\b")
_SCHEDULES = re.compile(r"\bcrontab\b(?! +-l)|\bsystemd-run\b|(?:^|[|;&] *)(?:at|batch)\b", re.MULTILINE)


def split(source: str, longest_word: int) -> list[list[str]]:
    """Returns the words of each simple command, without their quotes."""
    commands: list[list[str]] = [[]]
    for word in _WORD_OR_JOINT.findall(source):
        if word in ";&|()\n":
            commands.append([])
        else:
            commands[-1].append(_QUOTING.sub(r"\1", word[:longest_word]))
    return [words for words in commands if words]


def may_detach(source: str) -> bool:
    """Whether the command may leave something running after it has ended."""
    return bool(_DETACHES.search(source))


def may_schedule(source: str) -> bool:
    return bool(_SCHEDULES.search(source))


def starting(programs: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern that finds where a command may start one of these programs."""
    return re.compile(rf"(?:^|[\s;&|(])(?:\S*/)?(?:{'|'.join(programs)})\s")
