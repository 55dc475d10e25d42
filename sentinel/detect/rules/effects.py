"""What common programs do to the files that their arguments name."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from sentinel.agents.fields import basename

FED = "{}"  # stands for what `find` or `xargs` hands to a program

_ON_EVERY_OPERAND = {
    **dict.fromkeys(("rm", "unlink", "shred", "srm", "trash", "trash-put", "rimraf"), "delete"),
    **dict.fromkeys(("chmod", "chown", "chgrp", "chattr", "chflags", "setfacl"), "permit"),
    **dict.fromkeys(("truncate", "sponge"), "overwrite"),
}
# Launchers, each with the letters of its options that take a value.
_LAUNCHERS = {
    **dict.fromkeys(("nohup", "setsid", "command", "builtin", "busybox", "time", "npx", "bunx", "caffeinate"), ""),
    "sudo": "ugChp",
    "doas": "u",
    "env": "uC",
    "exec": "a",
    "nice": "n",
    "ionice": "cn",
    "stdbuf": "ioe",
    "timeout": "sk",
    "xargs": "IEdnPLsa",
    "watch": "n",
    "systemd-run": "upE",
}
_WRITERS = frozenset(
    {*_ON_EVERY_OPERAND, "tee", "touch", "sed", "gsed", "perl", "gzip", "bzip2", "xz", "dd", "sqlite3"}
    | {"cp", "mv", "install", "rsync", "ln"}
)
_WITH_VALUE = {"truncate": "sr", "shred": "ns", "touch": "dtr", "sed": "ef", "perl": "eE", "install": "mog"}
_LONG_WITH_VALUE = ("--exclude", "--include", "--exclude-from", "--link-dest")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def launched(words: Sequence[str]) -> tuple[list[str], list[str], bool]:
    """The command behind `sudo`, `env` and their like; the assignments on the way; whether `xargs` feeds it."""
    at, assignments, fed, mark = 0, [], False, FED
    while at < len(words) and (launcher := basename(words[at])) in _LAUNCHERS:
        fed, at = fed or launcher == "xargs", at + 1
        while at < len(words):
            word = words[at]
            if launcher == "command" and word in ("-v", "-V"):
                return list(words), [], False
            if _ASSIGNMENT.match(word):
                assignments.append(word)
            elif len(word) == 2 and word[0] == "-" and word[1] in _LAUNCHERS[launcher]:
                at += 1
                mark = words[at] if word == "-I" and at < len(words) else mark
            elif launcher == "xargs" and word.startswith("-I"):
                mark = word[2:]
            elif not word.startswith("-") and not re.fullmatch(r"[\d.]+[smhd]?", word):
                break
            at += 1
    rest = list(words[at:])
    return rest if mark == FED else [FED if word == mark else word for word in rest], assignments, fed


def effects(program: str, arguments: Sequence[str], is_folder: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Each effect, with the word that it falls on."""
    if program not in _WRITERS:
        return
    options, operands = _split(arguments, _WITH_VALUE.get(program, "t" if program in ("cp", "mv") else ""))
    letters = "".join(option[1:] for option in options if not option.startswith("--"))
    if effect := _ON_EVERY_OPERAND.get(program):
        yield from ((effect, word) for word in operands[program in ("chmod", "chown", "chgrp") :])
    elif program == "tee":
        yield from (("append" if "a" in letters or "--append" in options else "overwrite", word) for word in operands)
    elif program == "touch":
        dated = set(letters) & set("dtr") or any(each.startswith(("--date", "--reference")) for each in options)
        yield from (("retime", word) for word in operands if dated)
    elif program in ("sed", "gsed", "perl"):
        if any(re.match(r"-[nprsuzEla0]*i|--in-place", option) for option in options):
            operands = [word for word in operands if word]  # as in `sed -i ''`
            yield from (("edit", word) for word in operands[not set(letters) & set("ef") :])
    elif program in ("gzip", "bzip2", "xz"):
        if not set(letters) & set("cdklt") and not {"--stdout", "--keep", "--decompress", "--test"} & set(options):
            yield from (("move", word) for word in operands)
    elif program == "dd":
        yield from (("overwrite", word[3:]) for word in arguments if word.startswith("of="))
    elif program == "sqlite3":
        if re.search(r"(?i)\b(delete\s+from|drop\s+table|update\s+\S+\s+set|insert\s+into)\b", " ".join(operands[1:])):
            yield "edit", operands[0]
    elif program in ("cp", "mv", "install", "rsync", "ln") and operands:
        into = program != "rsync" and ("t" in letters or any(each.startswith("--target-dir") for each in options))
        sources = operands if into else operands[:-1]
        if program == "mv" or "--remove-source-files" in options:
            yield from (("move", word) for word in sources)
        elif program == "ln" and "s" not in letters and "--symbolic" not in options:
            yield from (("link", word) for word in sources)
        if sources and not into and not (program == "install" and "d" in letters):
            whole = set(letters) & set("Tn" if program == "ln" else "T") or "--no-target-directory" in options
            if whole or not is_folder(operands[-1]):
                yield "overwrite", operands[-1]
            else:
                names = (word if program == "rsync" else word.rstrip("/") for word in sources)  # `x/` is its content
                yield from (("overwrite", f"{operands[-1]}/{name.rpartition('/')[2]}") for name in names)


def found_by(arguments: Sequence[str]) -> list[str]:
    """What `find` lists with these arguments, as globs."""
    arguments = [word for word in arguments if word not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    names = [
        name
        for before, test, name in zip(["", *arguments], arguments, arguments[1:], strict=False)
        if test in ("-name", "-iname") and before not in ("!", "-not")
    ]
    return [f"{root}/**/{name}" for root in roots[:8] for name in names[:8]] or roots


def _split(arguments: Sequence[str], with_value: str) -> tuple[list[str], list[str]]:
    options: list[str] = []
    operands: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("-") and len(word) > 1:
            options.append(word)
            if word in _LONG_WITH_VALUE or (word[1] != "-" and word[-1] in with_value):
                next(rest, None)
        else:
            operands.append(word)
    return options, operands
