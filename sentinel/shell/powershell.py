"""Rewrites PowerShell as the bash that would do the same to files, so that one reader serves both.

It knows quoting, variables, pipelines, loops and the cmdlets for files. Any other command keeps its name and words.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentinel.shell.effects import UNKNOWN_NAME
from sentinel.shell.grammar import MAX_SOURCE
from sentinel.shell.syntax import commands

POWERSHELL = re.compile(r"(pwsh|powershell)(\.exe)?", re.IGNORECASE)

_PIECE = re.compile(r"""'[^']*'|"(?:[^"`]|`.)*"|(?:`[^\r\n]|\$\{[^}]{1,99}\}|[^\s'"`|;,(){}>&])+""", re.DOTALL)
_TOKEN = re.compile(
    r"(?P<skip><#.*?(?:#>|\Z)|#[^\n]*|`\r?\n|\n(?=[ \t]*\{)|[\d*]>&\d)"
    r"""|(?P<here>@(?P<quote>['"])\r?\n.*?(?:\n(?P=quote)@|\Z))"""
    r"|(?P<open>[$@]?\(|@?\{)|(?P<close>\)(?:\.\w+)?|\})|(?P<end>&&|\|\||[;\n])|(?P<pipe>\|\s*)|(?P<comma>,)"
    rf"|(?P<redirect>[\d*]?>>?)|(?P<call>&)|(?P<set>\$[\w:]+) *\+?=|(?P<word>(?:{_PIECE.pattern})+)",
    re.DOTALL,
)
_EXPANDING = re.compile(
    r"""`(?P<escaped>.)|\$[({]?\$?(?:env:)?(?P<name>\w+)(?P<member>\.\w+(?=\)|\Z))?[)}]?|.""", re.S | re.I
)
_ALIASES = {
    "remove-item": "ri rm del erase rd rmdir",
    "clear-content": "clc",
    "set-content": "sc",
    "add-content": "ac",
    "out-file": "",
    "tee-object": "tee",
    "move-item": "mi mv move",
    "copy-item": "cpi cp copy",
    "rename-item": "rni ren",
    "new-item": "ni",
    "get-item": "gi resolve-path convert-path",
    "get-childitem": "gci ls dir",
    "get-content": "gc cat type",
    "join-path": "",
    "set-location": "sl cd chdir push-location",
    "start-sleep": "sleep",
    "stop-process": "spps",
    "foreach-object": "% foreach",
    "where-object": "? where select-object select sort-object sort",
    "invoke-expression": "iex",
}
_CMDLETS = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases.split())}
_ON_PATHS = {
    "remove-item": "rm",
    "clear-content": "truncate -s 0",
    "set-content": "tee",
    "add-content": "tee -a",
    "out-file": "tee",
    "tee-object": "tee",
    "get-content": "cat",
    "get-item": "echo",
    "set-location": "cd",
    "start-sleep": "sleep",
}
_METHODS = {"delete": "rm", "move": "mv", "copy": "cp", "writeall": "tee", "appendall": "tee -a"}
# A parameter's name may be abbreviated. The first name below with that prefix is taken.
_SWITCHES = ("recurse", "force", "whatif", "append", "file")
_VALUED = (
    "path literalpath filepath destination value target filter include exclude name newname itemtype type childpath"
    " encoding erroraction ea inputobject depth"
).split()
_KEYWORDS = frozenset("if elseif else switch try catch finally function while do for".split())
_HINT = re.compile(r"-(item|content|childitem|file|location)\b|\$env:|~\\", re.IGNORECASE)
_NAME_TEST = re.compile(r"""(?:\b(Extension)|\bName) -(?:eq|like) ['"]([\w.*-]+)""", re.IGNORECASE)
_MAX_DEPTH = 12


class _Token(NamedTuple):
    kind: str
    text: str
    inside: Sequence["_Token"] = ()  # of a bracket


def resembles(source: str) -> bool:
    """Whether the text has a command that only makes sense as PowerShell."""
    return bool(_HINT.search(source)) and any(
        ("-" in each.argv[0] and each.argv[0].lower() in _CMDLETS)
        or any(re.match(r'"?(\$env:|~\\)', source[word.start : word.end]) for word in each.words)
        for each in commands(source)
        if each.words
    )


def script_of(arguments: Sequence[str]) -> str | None:
    """The text that these arguments give `pwsh` to run."""
    for at, word in enumerate(map(str.lower, arguments), 1):
        if len(word) > 1 and "-command".startswith(word):
            return " ".join(arguments[at:])
        if len(word) > 1 and "-encodedcommand".startswith(word):
            try:
                return base64.b64decode("".join(arguments[at : at + 1])).decode("utf-16-le")
            except ValueError:
                return None  # PowerShell refuses it too
    return None


def as_bash(source: str) -> tuple[str, bool]:
    """Returns the equivalent bash, and whether some of the source was too long or too deep to be read."""
    stack: list[list[_Token]] = [[]]
    for found in _TOKEN.finditer(source[:MAX_SOURCE]):
        kind = found.lastgroup or ""
        if kind == "open":
            if len(stack) > _MAX_DEPTH:
                return _statements(stack[0]), True
            stack.append([])
            stack[-2].append(_Token("block" if found[0].endswith("{") else "group", "", stack[-1]))
        elif kind == "close":
            stack = stack[:-1] or stack
        elif kind != "skip":
            stack[-1].append(_Token(kind, found[kind]))
    return _statements(stack[0]), len(source) > MAX_SOURCE


def _split(tokens: Sequence[_Token], kind: str) -> list[list[_Token]]:
    parts: list[list[_Token]] = [[]]
    for token in tokens:
        if token.kind == kind:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def _statements(tokens: Sequence[_Token]) -> str:
    return "; ".join(map(_statement, _split(tokens, "end"))) or ":"


def _statement(tokens: list[_Token]) -> str:
    first, brackets = tokens[0].text.lower(), [each for each in tokens if each.kind in ("group", "block")]
    if tokens[0].kind == "set":
        return f'{_variable(first[1:].removeprefix("env:"))}="$({_pipeline(tokens[1:])})"'
    if first == "foreach" and len(brackets) > 1 and (head := brackets[0].inside):
        body = _statements(brackets[1].inside)
        return f"for {_variable(head[0].text[1:])} in $({_pipeline(head[2:])}); do {body}; done"
    if first in _KEYWORDS or tokens[0].kind == "block":
        body = "; ".join(_statements(each.inside) for each in brackets) or ":"
        return f"while :; do {body}; done" if first in ("while", "do") else body
    return _pipeline(tokens)


def _pipeline(tokens: Sequence[_Token]) -> str:
    stages = _split(tokens, "pipe")
    tests = " ".join(each.text for stage in stages[1:] for token in stage for each in (token, *token.inside))
    wanted = _NAME_TEST.search(tests)
    glob = wanted and (f"'*{wanted[2]}'" if wanted[1] else f"'{wanted[2]}'")
    return " | ".join(_stage(stage, glob) for stage in stages) or ":"


def _stage(tokens: list[_Token], glob: str | None) -> str:
    """Translates one stage of a pipeline. `glob` matches the names that a later stage lets through."""
    words, redirects, rest = list[_Token](), "", iter(tokens)
    for token in rest:
        if token.kind == "redirect":
            redirects += f" {token.text.lstrip('0123456789*')} {_word(next(rest, token))}"
        elif token.kind != "call":
            words.append(token)
    if not words:
        return ":" + redirects
    name = words[0].text.lower()
    if name in _CMDLETS:
        return _cmdlet(_CMDLETS[name], words[1:], glob) + redirects
    if tokens[0].kind == "call" or (words[0].kind == "word" and name[0] not in "$'\"["):
        return " ".join(_word(each, is_path=False) for each in words) + redirects
    return _expression(words) + redirects


def _expression(words: list[_Token]) -> str:
    first, following = words[0], words[1].inside if len(words) > 1 else ()
    method = re.fullmatch(rf"\[(?:system\.)?io\.(?:file|directory)\]::({'|'.join(_METHODS)})\w*", first.text.lower())
    if method:
        arguments = [f'"$({_pipeline(each)})"' for each in _split(following, "comma")]
        return " ".join([_METHODS[method[1]], *arguments[: 2 if method[1] in ("move", "copy") else 1]])
    if first.text.lower().endswith(".delete"):
        return f"rm {_word(first._replace(text=first.text[: -len('.delete')]))}"
    joint = "" if any(each.text == "+" for each in words) else " "
    return "echo " + joint.join(_word(each) for each in words if each.text not in ("+", ","))


def _cmdlet(name: str, words: list[_Token], glob: str | None) -> str:
    if name == "foreach-object":
        body = "; ".join(_statements(each.inside) for each in words if each.kind == "block") or "echo $ITEM"
        return f"while read ITEM; do {body}; done"
    if name == "invoke-expression":
        return "pwsh -c " + " ".join(_word(each, is_path=False) for each in words if not each.text.startswith("-"))
    named, positional = _parameters(words)
    paths = named["path"] or named["literalpath"] or named["filepath"] or next(positional, [])
    second = named["destination"] or named["newname"] or named["childpath"] or next(positional, [])
    if "whatif" in named:
        return ":"
    if name == "join-path":
        return "echo " + "/".join(each[0] for each in (paths, second, *positional) if each)
    if name == "stop-process":
        return " ".join(["pkill", *named["name"]])
    if name == "new-item":
        kind, path = "".join(named["itemtype"] + named["type"]).lower(), "/".join(paths[:1] + named["name"])
        if "link" in kind or "junction" in kind:
            return f"ln {'' if 'hard' in kind else '-s'} {' '.join(named['target'] + named['value'])} {path}"
        return f"tee {path}" if "force" in named and "dir" not in kind else ":"
    if name in ("move-item", "copy-item", "rename-item"):
        program = "cp" if name == "copy-item" else "mv"
        return " ".join(
            [program, *paths, *second] if second and paths else ["xargs -I{}", program, "{}", *paths, *second]
        )
    globs = named["filter"] + named["include"] or (second if name == "get-childitem" else [])
    if name == "get-childitem" or (name == "remove-item" and globs):
        tests = [f"-name {each}" for each in globs or ([glob] if glob else [])]
        spared = [f"! -name {each}" for each in named["exclude"]]
        narrowed = ["'('", " -o ".join(tests), "')'"] if tests else []
        depth = [] if "recurse" in named else ["-maxdepth 1"]
        return " ".join(["find", *paths, *depth, *narrowed, *spared, "-delete" if name == "remove-item" else ""])
    program = "tee -a" if "append" in named else _ON_PATHS.get(name, "cat")
    return " ".join([program, *paths]) if paths or name not in ("remove-item", "clear-content") else f"xargs {program}"


def _parameters(words: list[_Token]) -> tuple[defaultdict[str, list[str]], Iterator[list[str]]]:
    """Returns the named parameters, and the positional ones in order. Each value is a list, as `a, b` is."""
    named, positional = defaultdict[str, list[str]](list), list[list[str]]()
    awaited: list[str] | None = None
    last: list[str] = []
    for token in words:
        if token.kind == "comma":
            awaited = last
        elif option := re.fullmatch(r"-(\w+)(?::(.*))?", token.text, re.DOTALL):
            name = next((each for each in (*_SWITCHES, *_VALUED) if each.startswith(option[1].lower())), "")
            if (option[2] or "").lower() != "$false":
                last = named[name]
                last += [_word(_Token("word", option[2]))] if option[2] else []
            awaited = last if name in _VALUED and not option[2] else None
        else:
            if awaited is None:
                positional.append(awaited := [])
            awaited.append(_word(token))
            last, awaited = awaited, None
    return named, iter(positional)


def _word(token: _Token, *, is_path: bool = True) -> str:
    """Translates a token into one double-quoted bash word."""
    if token.kind in ("group", "block"):
        return f'"$({_statements(token.inside)})"'
    pieces = [f"'{token.text[3:-3]}'"] if token.kind == "here" else _PIECE.findall(token.text)
    text = "".join(
        _escaped(piece[1:-1]) if piece[0] == "'" else _EXPANDING.sub(_expanded, piece.strip('"')) for piece in pieces
    )
    if is_path:
        text = re.sub(r"^[A-Za-z]:/", "/", text.replace("\\\\", "/"))
    return '"' + re.sub(r"^~(?=/|\Z)", "${HOME}", text) + '"'


def _expanded(found: re.Match[str]) -> str:
    if not found["name"]:
        return _escaped(found["escaped"] or found[0])
    is_same_file = (found["member"] or ".path").lower() in (".fullname", ".pspath", ".path")
    return f"${{{_variable(found['name'])}}}" if is_same_file else _escaped(UNKNOWN_NAME)


def _variable(name: str) -> str:
    name = re.sub(r"[^A-Z0-9]", "_", name.upper())
    return {"_": "ITEM", "PSITEM": "ITEM", "USERPROFILE": "HOME"}.get(name, name)


def _escaped(text: str) -> str:
    return re.sub(r'[\\"$`]', r"\\\g<0>", text)
