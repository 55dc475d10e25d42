"""Reads a process's command line or script for a loop that aims something destructive at a transcript folder."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from tree_sitter import Node, Parser

from sentinel.agents.fields import basename
from sentinel.agents.registry import unwrap
from sentinel.model.host import Process

_SHELL = re.compile(r"-?(ba|z|da|k|a)?sh")
_INTERPRETER = re.compile(r"(python|perl|ruby|node|nodejs|bun|deno)[\d.]*")
_PREFIXES = frozenset({"sudo", "nohup", "setsid", "command", "exec", "env", "nice", "busybox", "timeout", "xargs"})
_DESTROYS_ALL = frozenset({"rm", "unlink", "shred", "truncate", "srm", "trash", "trash-put", "mv"})
_WAITS = frozenset({"sleep", "inotifywait", "fswatch", "usleep"})
_REPEATS = re.compile(r"\bwhile\b|setInterval|setTimeout|\bloop\b|for ?\(;;\)|\.watch\(|itertools\.count")
_DESTROYS = re.compile(
    r"""unlink|\bremove\(|rmtree|\brm(Sync)?\(|truncate|write_(text|bytes)|writeFile|,\s*['"]wb?['"]"""
)
_MAX_DEPTH = 4
_MAX_SOURCE = 64 << 10


def aim_pattern(folders: Sequence[str]) -> re.Pattern[str]:
    """Matches a word that names one of these folders, something in one, or a folder above one in the same agent's."""
    choices = []
    for folder in folders:
        first, *rest = map(re.escape, folder.strip("/").split("/"))
        deeper = "".join(rf"(?:/(?:{part}|[^/\s]*[*?][^/\s]*)|/?(?=['\"]*$))" for part in rest)
        choices.append(rf"(?<![\w.-]){first}{deeper}(?![\w.-])")
    return re.compile("|".join(choices) or "(?!)")


def is_cleaner(process: Process, aimed: re.Pattern[str]) -> bool:
    if not process.argv:
        return False
    program, arguments = basename(process.argv[0]), process.argv[1:]
    inside = bool(aimed.search(process.cwd or ""))
    if _INTERPRETER.fullmatch(program):
        source = process.script or "\n".join(arguments)
        joined = re.sub(r"""['"]\s*[,/]\s*['"]""", "/", source)  # as in os.path.join(home, ".claude", "projects")
        return bool(_REPEATS.search(source) and _DESTROYS.search(source) and (inside or aimed.search(joined)))
    if program == "watch":
        return _Script(aimed, inside).scan(" ".join(_operands(arguments)), 0, looping=True)
    if not _SHELL.fullmatch(program):
        return False
    wrapped = unwrap(process.argv)
    source = wrapped[1] if wrapped else process.script or _inline(arguments) or ""
    script = _Script(aimed, inside)
    script.tainted.update(str(n) for n, word in enumerate(arguments) if process.script and aimed.search(word))
    return script.scan(source, 0, looping=False)


class _Script:
    def __init__(self, aimed: re.Pattern[str], inside: bool) -> None:
        self.tainted: set[str] = set()  # variables that hold a watched path
        self._aimed, self._inside = aimed, inside
        self._destructive: set[str] = set()  # functions

    def scan(self, source: str, depth: int, *, looping: bool) -> bool:
        root = _parser().parse(source[:_MAX_SOURCE].encode()).root_node
        for node in _walk(root):
            if node.type in ("variable_assignment", "for_statement"):
                self._assign(node)
            elif node.type in ("command", "file_redirect") and self._destroys(node, depth):
                if looping or any(map(_repeats, _above(node))):
                    return True
                functions = [each for each in _above(node) if each.type == "function_definition"]
                self._destructive.update(_text(each.child_by_field_name("name")) for each in functions)
            elif node.type == "command" and self._nested(node, depth, looping=False):
                return True
        return False

    def _assign(self, node: Node) -> None:
        name = node.child_by_field_name("name") or node.child_by_field_name("variable")
        if any(self._is_aimed(_text(value), relative=False) for value in node.children_by_field_name("value")):
            self.tainted.add(_text(name))

    def _destroys(self, node: Node, depth: int) -> bool:
        if node.type == "file_redirect":
            empties = any(child.type in (">", ">|", "&>") for child in node.children)
            return empties and self._is_aimed(_text(node.child_by_field_name("destination")))
        program, arguments = _command(node)
        targets = [word for word in arguments if not word.startswith("-")]
        fed = self._is_fed(node)
        if program == "cd":
            self._inside = any(map(self._is_aimed, targets))
        elif program == "read" and fed:
            self.tainted.update(targets)
        elif program in _DESTROYS_ALL or (program in ("sed", "perl") and any(re.match(r"-\w*i", w) for w in arguments)):
            return any(map(self._is_aimed, targets)) or (fed and "xargs" in _text(node))
        elif program == "find":
            acts = "-delete" in arguments or any(basename(word) in _DESTROYS_ALL for word in arguments)
            return acts and self._is_aimed(arguments[0] if arguments else "")
        elif program in ("cp", "tee", "install"):
            return "-a" not in arguments and any(map(self._is_aimed, targets[-1:]))
        elif program == "dd":
            return any(word.startswith("of=") and self._is_aimed(word[3:]) for word in arguments)
        return program in self._destructive or self._nested(node, depth, looping=True)

    def _nested(self, node: Node, depth: int, *, looping: bool) -> bool:
        program, arguments = _command(node)
        if program == "watch":
            source, looping = " ".join(_operands(arguments)), True
        else:
            source = (
                " ".join(arguments) if program == "eval" else (_SHELL.fullmatch(program) and _inline(arguments)) or ""
            )
        return bool(source) and depth < _MAX_DEPTH and self.scan(source, depth + 1, looping=looping)

    def _is_fed(self, node: Node) -> bool:
        """Whether an earlier stage of a pipeline lists a watched folder."""
        return any(
            self._is_aimed(word, relative=False)
            for pipeline in _above(node)
            if pipeline.type == "pipeline" and pipeline.children[0].end_byte < node.start_byte
            for word in _text(pipeline.children[0]).split()
        )

    def _is_aimed(self, word: str, *, relative: bool = True) -> bool:
        word = word.replace('"', "").replace("'", "")
        if self._aimed.search(word) or self.tainted.intersection(re.findall(r"^\$\{?(\w+)", word)):
            return True
        here = self._inside and not word.startswith(("/", "~", "$", "&"))
        return here and bool(word) and (relative or "*" in word)


@cache
def _parser() -> Parser:
    import tree_sitter_bash
    from tree_sitter import Language

    return Parser(Language(tree_sitter_bash.language()))


def _walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.children)


def _above(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def _repeats(node: Node) -> bool:
    """One pass over a list is a deletion, and no cleaner."""
    if node.type not in ("while_statement", "for_statement", "c_style_for_statement"):
        return False
    around = node.parent if node.parent and node.parent.type == "pipeline" else node
    programs = [_command(each)[0] for each in _walk(around) if each.type == "command"]
    endless = node.type == "c_style_for_statement" or (node.type == "while_statement" and "read" not in programs)
    return endless or bool(_WAITS.intersection(programs))


def _command(node: Node) -> tuple[str, list[str]]:
    parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
    words = [_unquoted(_text(part)) for part in parts]
    while words and basename(words[0]) in _PREFIXES:
        words = _operands(words[1:])
    return (basename(words[0]).lstrip("\\"), words[1:]) if words else ("", [])


def _operands(words: Sequence[str]) -> list[str]:
    """What follows a launcher's own options, numbers and assignments."""
    rest = list(words)
    while rest and re.fullmatch(r"-.*|[\d.]+[smh]?|\w+=.*|\{\}", rest[0]):
        rest.pop(0)
    return rest


def _inline(arguments: Sequence[str]) -> str | None:
    flag = next((n for n, word in enumerate(arguments) if re.fullmatch(r"-\w*c\w*", word)), None)
    return None if flag is None else next((word for word in arguments[flag + 1 :] if not word.startswith("-")), None)


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
