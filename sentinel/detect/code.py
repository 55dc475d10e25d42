"""Reads Python, JavaScript, Perl or Ruby for a destructive call on a transcript, by following names through the text.

An expression leads to a transcript if it names a watched folder, or its leftmost name does. So `out / path.name` does
not, and a program that reads transcripts and writes elsewhere is left alone.
"""

import re

from sentinel.detect import aims

_NAME = r"[$@]?[A-Za-z_]\w{0,60}"
_BINDINGS = re.compile(
    rf"(?=(?P<a>{_NAME}) ?=(?![=>]) ?(?P<av>[^\n;]{{1,400}})"
    rf"|\bfor(?:each)? ?\(?(?:(?:const|let|var|my) )?(?P<b>{_NAME})(?:, ?\w+)* (?:in |of |\()(?P<bv>[^\n;]{{1,400}}))"
    r"(?<![\w$@.])"
)
_CALLBACK = re.compile(r"\.(?:forEach|map|each) ?[({] ?[(|]?(\w+)")
_ON_ARGUMENT = re.compile(
    r"\b(?:unlink|remove|rmtree|rm|rm_r?f|delete|truncate|writeFile|rename)(?:Sync)?"
    r"(?:\(| (?=[\w$@<]))(?=([^\n;]{1,400}))"
    r"""|\bopen(?:Sync)?\((?=([^\n;]{1,400}?), ?(?:mode ?= ?)?['"]w)"""
)
_ON_ITSELF = re.compile(r"\.(?:unlink|write_text|write_bytes|rename)\(")
_RUNS_RM = re.compile(r"""['"`](?:rm|truncate|shred)\b([^\n;]{1,400})""")
_WRAPPERS = re.compile(
    r"""(?:[(\[\s{]|f?['"`]\$?\{|await |\*|(?:[\w.]{0,30}\.)?(?:join|expanduser|expandvars|resolve"""
    r"|abspath|realpath|Path|str|list|sorted|i?glob|globSync|walk|listdir|scandir|readdir|readdirSync)\()*+"
)
_CONTENT = re.compile(r"\b(?:open|read|read_text|read_bytes|readFile|readFileSync|loads?|len|stat|getsize|basename)\(")
_WAITS = re.compile(r"\bwhile\b|\bsleep\b|setInterval|setTimeout|\bloop\b|for ?\(;;\)|\.watch\(|itertools\.count")
_PASSES = 4


def waits(source: str) -> bool:
    return bool(_WAITS.search(source))


def destroys(source: str, aimed: re.Pattern[str], *, given: bool, inside: bool) -> bool:
    """`given`: an argument of the program names a watched folder. `inside`: it runs in one."""
    source = aims.joined(source)
    tainted = {"sys.argv", "process.argv", "ARGV", "@ARGV", "$ARGV"} if given else set()

    def leads(expression: str) -> bool:
        rest = expression[_WRAPPERS.match(expression).end() :]  # type: ignore[union-attr]
        dotted = re.match(rf"({_NAME})(\.\w+)?", rest)
        relative = inside and re.match(r"""['"]\.?/?[*.]""", rest)
        first = re.split(r"\) for |\): |, ?['\"]w", expression)[0]
        return bool(aimed.search(first) or relative or (dotted and tainted & {dotted[0], dotted[1]}))

    bindings = [(each["a"] or each["b"], each["av"] or each["bv"]) for each in _BINDINGS.finditer(source)]
    bindings += [(each[1], _statement_before(source, each.start())) for each in _CALLBACK.finditer(source)]
    for _ in range(_PASSES):
        tainted |= {name for name, value in bindings if not _CONTENT.search(value.split(": ")[0]) and leads(value)}
    targets = [each[1] or each[2] for each in _ON_ARGUMENT.finditer(source)]
    targets += [_statement_before(source, each.start()) for each in _ON_ITSELF.finditer(source)]
    return any(map(leads, targets)) or any(aimed.search(each[1]) for each in _RUNS_RM.finditer(source))


def _statement_before(source: str, end: int) -> str:
    return re.split(r"[\n;\[{]|: |=> ?", source[max(end - 400, 0) : end])[-1]
