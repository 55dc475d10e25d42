"""Reads the commands that need no grammar, which most are, in a fifth of the time.

Those are pipelines joined by `&&`, of words in which nothing expands. Anything else is for `syntax`.
"""

import re

_BARE = r"[A-Za-z0-9_./,@%+:-][A-Za-z0-9_./,@%+:=-]*+"
_WORD = rf"""(?:{_BARE}|'[^'\n\0]*+'|"[^"\n\0$`\\]*+")"""
_KEYWORDS = (
    "case|coproc|declare|do|done|elif|else|esac|export|fi|for|function|if|in|local|readonly|select|then|typeset"
    "|unset|unsetenv|until|while"
)
_NAME = rf"(?!(?:{_KEYWORDS})(?![\w./+-]))[A-Za-z_./][A-Za-z0-9_./+-]*+"
_SILENCED = r"(?: 2>&1| 2?>/dev/null)"
_COMMAND = rf"{_NAME}(?: {_WORD})*{_SILENCED}*+"
_WHOLE = re.compile(rf"{_COMMAND}(?: (?:\||&&) {_COMMAND})*")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[^ ]+""")
_MAX_LENGTH = 1024

Pipeline = list[list[str]]  # each stage's words


def pipelines(source: str) -> list[Pipeline] | None:
    """Without quotes, and without redirections, none of which writes a file. None if the command is not plain."""
    if len(source) > _MAX_LENGTH or not _WHOLE.fullmatch(source):
        return None
    words: list[str] = []
    found = [[words]]
    for token in _TOKEN.findall(source):
        if token == "|":
            found[-1].append(words := [])
        elif token == "&&":
            found.append([words := []])
        elif token[0] in "'\"":
            words.append(token[1:-1])
        elif ">" not in token:
            words.append(token)
    return found
