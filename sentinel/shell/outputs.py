"""What a program prints, as far as its arguments tell."""

import posixpath
import re

_LISTERS = frozenset("ls echo printf realpath readlink inotifywait fswatch".split())
_PASS_ON = frozenset("cat head tail sort uniq shuf tac tr cut awk sed tee xargs".split())
_PROCESSES = "$(ps)"


def printed_by(program: str, arguments: list[str], operands: list[str], fed: list[str], cwd: str | None) -> list[str]:
    """Returns the paths or text that a program passes to a pipe or `$(…)`, or nothing if that is not known."""
    if program in _LISTERS:
        paths = operands[1:] if program == "printf" and operands[1:] else operands
        return paths or (["."] if program == "ls" else [])
    if program in ("dirname", "basename"):
        part = posixpath.basename if program == "basename" else posixpath.dirname
        return [part(word) or f"{word}/.." for word in operands[:1]]
    if program == "pwd":
        return [cwd] if cwd else []
    if program in ("pgrep", "pidof"):
        return [f"$({program} {' '.join(arguments)})"]
    if program == "ps":
        return [_PROCESSES]
    if program == "jq":  # a field of its input is like a variable that is not known
        return [f"${name}" for word in operands[:1] for name in re.findall(r"^\.(\w+)", word)]
    if program in ("grep", "egrep", "rg"):
        if fed == [_PROCESSES] and operands and "-v" not in arguments:
            return [f"$(pgrep {re.sub(r'[][]', '', operands[0])})"]
        lists = any(re.fullmatch(r"-\w*[lL]\w*|--files.*", word) for word in arguments)
        return operands[0 if "--files" in arguments else 1 :] if lists else fed
    return fed if program in _PASS_ON else []


def text_added_by(program: str, arguments: list[str]) -> list[str]:
    """Returns what a program adds to a file that its pipeline writes: the text, or else the command that makes it."""
    if program in ("echo", "printf"):
        return [word for word in arguments if word not in ("-e", "-n")]
    if program in ("sed", "gsed"):
        return [" ".join(["sed", *map(_replacement, arguments)])]
    return [] if program in ("grep", "egrep", "rg") else [f"{program} {' '.join(arguments)}"]


def _replacement(word: str) -> str:
    """The `new` of `s/old/new/`, since `old` is taken out of the file."""
    parts = word.split(word[1]) if re.match(r"s[^\w\s.]", word) else []
    return parts[2] if len(parts) == 4 else word
