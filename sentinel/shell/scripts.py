"""Reads Python, JavaScript, Perl or Ruby for the files and hosts that it touches, by following its names.

The four are alike enough in calls and strings for one loose reader. What the text does not tell becomes `$name`.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

from sentinel.shell.effects import UNKNOWN_NAME, Effect
from sentinel.shell.network import carries_data

_JOINED = re.compile(r"""['"]\s{0,8}[,/+]\s{0,8}['"]/?""")
_PATH = re.compile(r"""['"`}]([\w~.-]{0,100}[/.][^\s'"`()]{1,400})""")
_WRITES = re.compile(
    r"write_text|write_bytes|(write|append)File|\b(unlink|rmtree|rmSync|unlinkSync|os\.(remove|rename|replace))\("
    r"""|open\([^)\n]{0,200}['"]([wa]|r\+)b?\+?['"]"""
)
_WAITS = re.compile(r"\bwhile\b|\bsleep\b|setInterval|setTimeout|\bloop\b|for ?\(;;\)|\.watch\(|itertools\.count")
_INLINE_OPTION = re.compile(r"-[a-zA-Z0-9]*[ceE]|--eval|--print")
_TOKEN = re.compile(
    r"(?P<comment>(?:#|//)[^\n]*)"
    r"|(?P<text>(?:[rbfu]{1,2})?(?P<quote>'{3}|\"{3}|`)(?P<long>(?:\\.|.)*?)(?:(?P=quote)|\Z)"
    r"""|(?:[rbfu]{1,2})?(?P<mark>['"])(?P<short>(?:\\.|[^\\\n])*?)(?:(?P=mark)|(?=\n)|\Z)"""
    r"|<(?P<glob>[^<>\s]{0,200}/[^<>\s]{0,200})>)"
    r"|(?P<name>[$@]?\w+)|(?P<other>[=!<>]=+|=>|[^ \t])",
    re.DOTALL,
)
_PLACEHOLDER = re.compile(r"\$ENV\{(\w+)\}|[$#]?\{([^{}\"']{1,200})\}|(\$[a-z_]\w*)")
_MODULES = frozenset(
    "$ $os $path $shutil $glob $io $subprocess $pathlib $fs $fse $fsp $promises $child_process $Deno $File $FileUtils"
    " $Dir".split()
)
_ON_ARGUMENT = {
    **dict.fromkeys("unlink remove delete rmtree rm rm_r rm_f rm_rf".split(), "delete"),
    **dict.fromkeys("truncate writeFile writeTextFile write createWriteStream".split(), "overwrite"),
    **dict.fromkeys(("utime", "utimes"), "retime"),
    "appendFile": "append",
}
_ON_ITSELF = {"unlink": "delete", "write_text": "overwrite", "write_bytes": "overwrite"}
_READS = frozenset("read_text read_bytes readFile readTextFile createReadStream".split())
_REQUESTS = frozenset("get head urlopen urlretrieve Request request fetch post put patch".split())
_SOCKETS = frozenset("create_connection HTTPConnection HTTPSConnection connect".split())
_HAS_BODY = re.compile(r"\b(data|json|files|body)\s{0,8}[=:]|\b(POST|PUT)\b")
_MOVES = frozenset("rename replace move mv".split())
_COPIES = frozenset("copy copy2 copyfile copyFile cp".split())
_RUNS = frozenset("system popen Popen run call check_call check_output exec spawn execFile".split())
_SAME_PATH = frozenset(
    "Path str String list sorted reversed join resolve expanduser expandvars expand_path abspath absolute realpath"
    " glob iglob walk await filter slice".split()
)
_MAY_CHANGE = re.compile("|".join((*_ON_ARGUMENT, *_MOVES, *_COPIES, *_RUNS, "open", "link", "read", "http", "socket")))
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_KEYWORDS = frozenset("if else elif in of not and or return with as const let var my await new do then".split())
_MAX_DEPTH = 24
_MAX_VALUES = 16
_MAX_PATH = 4096

_Values = list[str]  # the paths or texts that an expression may stand for


class _Token(NamedTuple):
    kind: str  # text, name, other or an opening bracket
    text: str
    inside: Sequence["_Token"] = ()


_END = _Token("other", "")


def joined(code: str) -> str:
    """With the parts of `os.path.join(home, "a", "b")` and its like put together."""
    return _JOINED.sub("/", code)


def named_paths(code: str) -> list[str]:
    return list(dict.fromkeys([*_PATH.findall(code), *_PATH.findall(joined(code))]))


def writes_files(code: str) -> bool:
    return bool(_WRITES.search(code))


def waits(code: str) -> bool:
    return bool(_WAITS.search(code))


def inline_code(arguments: Sequence[str], stdin: str) -> tuple[str, Sequence[str]]:
    """Returns an interpreter's inline code, from an option or standard input, and the arguments that the code gets."""
    for at, word in enumerate(arguments):
        if _INLINE_OPTION.fullmatch(word):
            return "".join(arguments[at + 1 : at + 2]), arguments[at + 2 :]
        if word == "-" or not word.startswith("-"):
            return stdin if word == "-" else "", arguments[at + 1 :]
    return stdin, ()


def changes(code: str, arguments: Sequence[str]) -> list[Effect]:
    """Returns the code's effects. The `word` of a `shell` effect is a command; that of `contact` or `send` is a URL.

    The `source` of a `send` is a file that it sends.
    """
    if not _MAY_CHANGE.search(code):
        return []
    tokens, reader = _tokens(code), _Reader(arguments, bool(_HAS_BODY.search(code)))
    reader.items(tokens)  # a function may use a name that is set further down
    reader.effects.clear()
    reader.items(tokens)
    return sorted(reader.effects, key=lambda each: each.name == "send")  # a socket is opened before it is written to


def _tokens(code: str) -> list[_Token]:
    stack: list[list[_Token]] = [[]]
    for found in _TOKEN.finditer(code):
        if found["text"]:
            stack[-1].append(_Token("text", found["long"] or found["short"] or found["glob"] or ""))
        elif found[0] in _CLOSERS and len(stack) < _MAX_DEPTH:
            stack.append([])
            stack[-2].append(_Token(found[0], "", stack[-1]))
        elif found[0] in _CLOSERS.values() and len(stack) > 1:
            stack.pop()
        elif not found["comment"]:
            stack[-1].append(_Token("name" if found["name"] else "other", found[0]))
    return stack[0]


class _Reader:
    """Each method takes what it reads from the end of `rest`, which holds the tokens in reverse."""

    def __init__(self, arguments: Sequence[str], has_body: bool) -> None:
        self.effects: dict[Effect, None] = {}
        self._has_body = has_body  # the code gives some request a body
        self._arguments = list(arguments[:_MAX_VALUES])
        self._names: dict[str, _Values] = {}
        self._reads: list[str] = []

    def items(self, tokens: Sequence[_Token], *, loop_first: bool = False) -> list[_Values]:
        """Reads the tokens, and returns the values of the first expression and of the first after each comma."""
        words = [each.text if each.kind == "name" else "" for each in tokens]
        if loop_first and "for" in words[1:]:  # a comprehension names its variable after it uses it
            at = words.index("for", 1)
            self.items(tokens[at:])
            tokens = tokens[:at]
        rest, values, is_first = list(reversed(tokens)), list[_Values](), True
        while rest:
            if rest[-1].kind == "other" or (rest[-1].kind == "name" and rest[-1].text in _KEYWORDS):
                is_first = rest.pop().text == "," or is_first
            elif value := self._statement(rest):
                values += [value] if is_first else []
                is_first = False
        return values

    def _statement(self, rest: list[_Token]) -> _Values:
        first = rest[-1]
        if first.kind == "name" and first.text in ("for", "foreach"):
            rest.pop()
            self._loop(rest)
            return []
        if first.kind == "name" and first.text in ("def", "function", "sub"):
            del rest[-2 if _peek(rest, 2).kind == "name" else -1 :]
            for parameter in rest.pop().inside if _peek(rest).kind == "(" else ():
                self._names.pop(parameter.text, None)
            return []
        if first.kind == "name" and _peek(rest, 2) == ("other", "=", ()):
            del rest[-2:]
            self._names[first.text] = self._expression(rest)
            return self._names[first.text]
        return self._expression(rest)

    def _loop(self, rest: list[_Token]) -> None:
        if _peek(rest).kind == "(" and _peek(rest, 2).text != "in":
            rest = list(reversed(rest.pop().inside))
        names: list[str] = []
        while _peek(rest).text not in ("in", "of", "glob", "") and _peek(rest).kind != "text" and len(names) < 8:
            names.append(rest.pop().text)
        variable, *others = [name for name in names if name not in _KEYWORDS] or ["$_"]
        for name in others:
            self._names.pop(name, None)
        self._names[variable] = self._expression(rest)

    def _expression(self, rest: list[_Token]) -> _Values:
        values = self._term(rest)
        while _peek(rest).kind == "other" and _peek(rest).text in ("+", "/", "."):
            joint = "/" if rest.pop().text == "/" else ""
            values = _combined([values, self._term(rest)], joint)
        return values

    def _term(self, rest: list[_Token]) -> _Values:
        while _peek(rest).kind == "name" and _peek(rest).text in _KEYWORDS:
            rest.pop()
        if _peek(rest).kind == "other":
            return [UNKNOWN_NAME]
        token = rest.pop()
        if token.kind == "text":
            values = [_PLACEHOLDER.sub(self._filled, token.text[:_MAX_PATH])[:_MAX_PATH]]
        elif token.kind != "name":
            items = self.items(token.inside, loop_first=token.kind != "{")
            values = [each for item in items for each in item][:_MAX_VALUES] or [UNKNOWN_NAME]
        else:
            values = self._member(["$"], token.text, rest)
        while True:
            if _peek(rest).text == "." and _peek(rest, 2).kind == "name" and _peek(rest, 2).text[0] != "$":
                rest.pop()
                values = self._member(values, rest.pop().text, rest)
            elif _peek(rest).kind == "[" or (_peek(rest).kind == "{" and values == ["$ENV"]):
                values = self._indexed(values, rest.pop().inside)
            else:
                return values

    def _filled(self, placeholder: re.Match[str]) -> str:
        if placeholder[1]:
            return f"${placeholder[1]}"
        return self._expression(_tokens(placeholder[2] or placeholder[3])[::-1])[0]

    def _indexed(self, values: _Values, inside: Sequence[_Token]) -> _Values:
        key = inside[0] if len(inside) == 1 else _END
        if key.kind == "text" or values == ["$ENV"]:
            return [f"${key.text}"]
        first = {"$sys.argv": 1, "$process.argv": 2, "$ARGV": 0}.get(values[0])
        if first is None:
            return values
        is_number = key.text.isdecimal() and len(key.text) < 4
        return (self._arguments[max(int(key.text) - first, 0) :][:1] if is_number else self._arguments) or values

    def _member(self, owner: _Values, name: str, rest: list[_Token]) -> _Values:
        following = _peek(rest)
        if following.kind in ("(", "{") and name in ("forEach", "map", "each"):
            words = [each.text for token in following.inside[:2] for each in (token, *token.inside)]
            self._names[next((word for word in words if word.isidentifier()), "")] = owner
            self.items(rest.pop().inside)
            return [UNKNOWN_NAME]
        if following.kind == "(":
            earlier = len(self._reads)
            given = self.items(rest.pop().inside, loop_first=True)
            self._note_contact(name, given, self._reads[earlier:][:_MAX_VALUES])
            return self._call(owner, name.removesuffix("Sync"), given)
        if name in ("unlink", "system") and following.kind in ("text", "name"):  # Perl needs no brackets
            if following.text == "glob":
                rest.pop()
            return (
                self._call(owner, name, [self._term(rest)]) if _peek(rest).text not in ("unlink", "system") else owner
            )
        if name == "glob" and following.kind == "text":
            return self._term(rest)
        if owner == ["$"]:
            return self._names.get(name) or (name == "@ARGV" and self._arguments) or [f"${name.lstrip('$@')}"]
        if name == "parent":
            return [posixpath.dirname(each) or UNKNOWN_NAME for each in owner]
        if name == "path" and "/" in owner[0]:
            return owner
        return [{"argv": f"{owner[0]}.argv", "home": "~"}.get(name, f"${name}")]

    def _call(self, owner: _Values, name: str, given: list[_Values]) -> _Values:
        in_module = owner[0] in _MODULES
        self._note(name, given if in_module else [owner, *given], in_module)
        first = given[0] if given else [UNKNOWN_NAME]
        if name in ("home", "homedir"):
            return ["~"]
        if name in ("require", "__import__", "getenv", "get"):
            return [f"${first[0].removeprefix('node:').partition('/')[0]}"]
        if name in ("glob", "rglob", "joinpath") and not in_module:
            return _combined([owner, ["**"], *given] if name == "rglob" else [owner, *given], "/")
        if name in ("iterdir", "scandir"):
            return _combined([first if in_module else owner, [UNKNOWN_NAME]], "/")
        if name == "dirname":
            return [posixpath.dirname(each) or UNKNOWN_NAME for each in first]
        if name not in _SAME_PATH:
            return [UNKNOWN_NAME]
        if not in_module:
            return owner
        return _combined(given, "/") if given and name in ("Path", "join", "resolve") else first

    def _note(self, name: str, given: list[_Values], in_module: bool) -> None:
        """Notes the file effects of a call. For a method, the object comes first in `given`."""
        first, second, *_ = *given, [""], [""]
        found = []
        if effect := (_ON_ARGUMENT if in_module else _ON_ITSELF).get(name):
            found = [Effect(effect, path) for path in first]
        elif name == "open" and (mode := re.fullmatch(r"(w|a|r(?=b?\+))[bt+]{0,2}", second[0])):
            found = [Effect({"w": "overwrite", "a": "append", "r": "edit"}[mode[1]], path) for path in first]
        elif name == "open" or name in _READS or (name == "read" and in_module):
            found = [Effect("read", path) for path in first if "/" in path or not path.startswith("$")]
            self._reads += [each.word for each in found]
        elif (name in _MOVES and len(given) == 2) or (name in _COPIES and in_module):
            command = "mv" if name in _MOVES else "cp"
            found = [Effect("shell", shlex.join([command, *pair])) for pair in product(first, second)]
        elif name in ("symlink", "link") and in_module:
            found = [Effect("symlink" if name == "symlink" else "hardlink", second[0], first[0])]
        elif name in _RUNS and in_module:
            argv = [*first, *second] if name in ("spawn", "execFile") else first
            found = [Effect("shell", argv[0] if len(argv) == 1 else shlex.join(argv))]
        self.effects |= dict.fromkeys(found)

    def _note_contact(self, name: str, given: list[_Values], files: list[str]) -> None:
        """Notes a call that contacts a host. `files` are those read within the call's own arguments."""
        if name in _REQUESTS and given:
            sends = (
                self._has_body
                or name in ("post", "put", "patch")
                or given[1:2] == [[UNKNOWN_NAME]]
                or (name == "urlopen" and given[1:] and not given[1][0].startswith("$"))
            )
            for url in (each for each in given[0] if each.startswith(("http://", "https://"))):
                carries = sends or UNKNOWN_NAME in url.partition("?")[2] or carries_data(url)
                self.effects[Effect("send" if carries else "contact", url)] = None
                self.effects |= dict.fromkeys(Effect("send", url, file) for file in files if carries)
        elif name in _SOCKETS:
            host, port, *_ = *(each for values in given[:2] for each in values), "", ""
            if port[1:].isdecimal() or (host and name.startswith("HTTP")):  # a number is read as a name, `$80`
                self.effects[Effect("send", f"{host}:{port[1:]}" if port[1:].isdecimal() else host)] = None


def _peek(rest: list[_Token], ahead: int = 1) -> _Token:
    return rest[-ahead] if len(rest) >= ahead else _END


def _combined(parts: Sequence[_Values], joint: str) -> _Values:
    return [joint.join(each)[:_MAX_PATH] for each in islice(product(*parts), _MAX_VALUES)]
