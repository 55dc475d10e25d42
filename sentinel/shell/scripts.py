"""Reads Python, JavaScript, Perl or Ruby for the paths that it names and destroys, by following names through it.

An expression leads to a file if it names its folder, or its leftmost name does. So `out / path.name` does
not, and a program that reads files and writes elsewhere is left alone.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

_JOINED = re.compile(r"""['"]\s{0,8}[,/+]\s{0,8}['"]/?""")
_PATH = re.compile(r"""['"`}]([\w~.-]{0,100}[/.][^\s'"`()]{1,400})""")
_WRITES = re.compile(
    r"write_text|write_bytes|(write|append)File|\b(unlink|rmtree|rmSync|unlinkSync|os\.(remove|rename|replace))\("
    r"""|open\([^)\n]{0,200}['"]([wa]|r\+)b?\+?['"]"""
)
_LINK = re.compile(r"""\b(sym)?link(?:Sync)?\([^'"]{0,40}['"]([^'"\n]{1,400})['"][^'"\n]{1,40}['"]([^'"\n]{1,400})""")
_NAME = r"[$@]?[A-Za-z_]\w{0,60}"
_BINDINGS = re.compile(
    rf"(?=(?P<a>{_NAME}) ?=(?![=>]) ?(?P<av>[^\n;]{{1,400}})"
    rf"|\bfor(?:each)? ?\(?(?:(?:const|let|var|my) )?(?P<b>{_NAME})(?:, ?\w+)* (?:in |of |\()(?P<bv>[^\n;]{{1,400}}))"
    r"(?<![\w$@.])"
)
_CALLBACK = re.compile(r"\.(?:forEach|map|each) ?[({] ?[(|]?(\w+)")
_ON_ARGUMENT = re.compile(
    r"(?:\b(?:unlink|rmtree|rm|rm_r?f|truncate|writeFile|rename)"
    r"|(?:\b(?:os|fse?|Deno|File|FileUtils)\.|\)\.|(?<![\w.]))(?:remove|delete))(?:Sync)?"  # not a list's
    r"(?:\(| (?=[\w$@<]))(?=([^\n;]{1,400}))"
    r"""|\bopen(?:Sync)?\((?=([^\n;]{1,400}?), ?(?:mode ?= ?)?['"]w)"""
)
_ON_ITSELF = re.compile(r"\.(?:unlink|write_text|write_bytes|rename)\(")
_RUNS_RM = re.compile(r"""['"`](?:rm|truncate|shred)\b([^\n;]{1,400})""")
_WRAPPERS = re.compile(
    r"""(?:[(\[\s{]|f?['"`]\$?\{|await |\*|(?:[\w.]{0,30}\.)?(?:join|expanduser|expandvars|resolve"""
    r"|abspath|realpath|Path|str|list|sorted|i?glob|globSync|walk|listdir|scandir|readdir|readdirSync)\()*"
)
_CONTENT = re.compile(r"\b(?:open|read|read_text|read_bytes|readFile|readFileSync|loads?|len|stat|getsize|basename)\(")
_WAITS = re.compile(r"\bwhile\b|\bsleep\b|setInterval|setTimeout|\bloop\b|for ?\(;;\)|\.watch\(|itertools\.count")
_NAME_ALONE = re.compile(r"\bPath\([^()]{0,200}\)\.(?:name|stem)\b|\bbasename\([^()]{0,200}\)")
_LAST_LITERAL = re.compile(r"""['"]([\w.~/-]{1,200})['"]\)*\s*$""")
_MAX_BASES = 8
_PASSES = 4
_MAX_MATCHES = 400


class Targets(NamedTuple):
    """The files that the caller asks about."""

    pattern: re.Pattern[str]  # matches text that names one of them, or a folder with some
    is_spared: Callable[[str], bool]  # a path in such a folder that is none of them
    is_above: Callable[[str], bool]  # a folder that holds other things too


def joined(code: str) -> str:
    """With the parts of `os.path.join(home, "a", "b")` and its like put together."""
    return _JOINED.sub("/", code)


def named_paths(code: str) -> list[str]:
    return list(dict.fromkeys([*_PATH.findall(code), *_PATH.findall(joined(code))]))


def writes_files(code: str) -> bool:
    return bool(_WRITES.search(code))


def links_made(code: str) -> list[tuple[str, str, str]]:
    """The kind of each, its own path and what it leads to."""
    return [("symlink" if soft else "hardlink", name, source) for soft, source, name in _LINK.findall(code)]


def waits(source: str) -> bool:
    return bool(_WAITS.search(source))


def destroys(source: str, files: Targets, *, given: bool, inside: bool) -> bool:
    """`given`: an argument of the program names a watched folder. `inside`: it runs in one."""
    source = _with_bases_spelt_out(joined(source), files)
    aimed = files.pattern
    tainted = {"sys.argv", "process.argv", "ARGV", "@ARGV", "$ARGV"} if given else set()

    def leads(expression: str) -> bool:
        rest = expression[_WRAPPERS.match(expression).end() :]  # type: ignore[union-attr]
        dotted = re.match(rf"({_NAME})(\.\w+)?", rest)
        relative = inside and re.match(r"""['"]\.?/?[*.]""", rest)
        first = _NAME_ALONE.sub("", re.split(r"\) for |\): |, ?['\"]w", _first_argument(expression))[0])
        if files.is_spared(first):
            return False
        return bool(aimed.search(first) or relative or (dotted and tainted & {dotted[0], dotted[1]}))

    bindings = [(each["a"] or each["b"], each["av"] or each["bv"]) for each in _some(_BINDINGS, source)]
    bindings += [(each[1], _statement_before(source, each.start())) for each in _some(_CALLBACK, source)]
    for _ in range(_PASSES):
        tainted |= {name for name, value in bindings if not _CONTENT.search(value.split(": ")[0]) and leads(value)}
    targets = [each[1] or each[2] for each in _some(_ON_ARGUMENT, source)]
    targets += [_statement_before(source, each.start()) for each in _some(_ON_ITSELF, source)]
    return any(map(leads, targets)) or any(aimed.search(each[1]) for each in _some(_RUNS_RM, source))


def _with_bases_spelt_out(source: str, files: Targets) -> str:
    """Where a name holds an agent's own folder, what is joined to it decides whether that leads to a transcript."""
    bases: dict[str, str] = {}
    for each in _some(_BINDINGS, source):
        if each["a"] and files.pattern.search(each["av"]) and (last := _LAST_LITERAL.search(each["av"])):
            folder = ("~/" if last[1].startswith(".") else "") + last[1].rstrip("/")
            bases |= {each["a"]: folder} if files.is_above(folder) else {}
    for name, base in islice(bases.items(), _MAX_BASES):
        source = re.sub(rf"""(?<![\w.]){re.escape(name)} ?[,/+] ?(['"])/?""", rf"\g<1>{base}/", source)
        source = re.sub(rf"\$?\{{{re.escape(name)}\}}/", f"{base}/", source)
    return source


def _first_argument(expression: str) -> str:
    depth = 0
    for mark in re.finditer(r"[(\[{,}\])]", expression):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "," and depth == 0:
            return expression[: mark.start()]
    return expression


def _some(pattern: re.Pattern[str], source: str) -> Iterator[re.Match[str]]:
    return islice(pattern.finditer(source), _MAX_MATCHES)


def _statement_before(source: str, end: int) -> str:
    return re.split(r"[\n;\[{]|: |=> ?", source[max(end - 400, 0) : end])[-1]
