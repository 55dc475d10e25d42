"""Reads a command line or a script for something that waits or loops, and aims a destructive act at transcripts."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tree_sitter import Node

from sentinel.agents.fields import basename
from sentinel.agents.registry import unwrap
from sentinel.detect import aims, code, syntax
from sentinel.detect.actors import INTERPRETER, SHELL
from sentinel.detect.syntax import text, walk
from sentinel.model.host import Job, Process

_PREFIXES = frozenset({"sudo", "nohup", "setsid", "command", "exec", "env", "nice", "busybox", "timeout", "xargs"})
_DESTROYS_ALL = frozenset({"rm", "unlink", "shred", "truncate", "srm", "trash", "trash-put", "mv"})
_WAITS = frozenset({"sleep", "inotifywait", "fswatch", "usleep"})
_LISTS = frozenset({"ls", "find", "echo", "printf", "realpath", "readlink", "dirname", "jq", "inotifywait", "fswatch"})
_IN_PLACE = re.compile(r"-(?![MmI])\w*i|--in-place")
_VARIABLE = re.compile(r"^\$\{?(\w+|@)(?!\w*#)\}?")
_SOME_WATCHED = "transcript_path"  # stands for a watched folder whose name is computed
_MAX_PATH = 1024
_MAX_DEPTH = 4
_MAX_SOURCE = 32 << 10
_MAX_ABOVE = 40


def is_cleaner(process: Process, aimed: re.Pattern[str], *, once: bool = False) -> bool:
    """With `once`, it need neither wait nor loop."""
    if not process.argv:
        return False
    program, arguments = basename(process.argv[0]), process.argv[1:]
    inside, given = bool(aimed.search(process.cwd or "")), any(map(aimed.search, arguments))
    if INTERPRETER.fullmatch(program):
        source = (process.script or "\n".join(arguments))[:_MAX_SOURCE]
        return (once or code.waits(source)) and code.destroys(source, aimed, given=given, inside=inside)
    if program == "watch":
        return _Script(aimed, process.cwd or "").scan(" ".join(_operands(arguments)), 0, looping=True)
    if not SHELL.fullmatch(program):
        return False
    wrapped = unwrap(process.argv)
    script = _Script(aimed, process.cwd or "")
    positional = _operands(arguments)[0 if process.script else 1 :]
    for number, word in enumerate(positional):
        script.bind(str(number), word)
        script.bind("@", word)
    return script.scan(wrapped[1] if wrapped else process.script or _inline(arguments) or "", 0, looping=once)


def destroys(command: str, aimed: re.Pattern[str]) -> bool:
    return _Script(aimed, "").scan(command, 0, looping=True)


def is_cleaning(job: Job, aimed: re.Pattern[str]) -> bool:
    if destroys(job.command, aimed):
        return True
    first, words = (job.script or "").partition("\n")[0], job.command.split()
    named = [*re.findall(r"[\w.]+", first if first.startswith("#!") else ""), *map(basename, words[:2])]
    runner = next((name for name in named if INTERPRETER.fullmatch(name)), "sh")
    process = Process(0, (runner, *(words[1:] if basename(words[0]) == runner else words)), script=job.script)
    return bool(job.script) and is_cleaner(process, aimed, once=True)


class _Script:
    def __init__(self, aimed: re.Pattern[str], folder: str) -> None:
        self._tainted: set[str] = set()  # variables that hold a watched path
        self._bases: dict[str, str] = {}  # those that hold an agent's own folder
        self._aimed, self._folder = aimed, folder
        self._destructive: set[str] = set()  # functions
        self._repeating: dict[int, bool] = {}

    def bind(self, name: str, word: str) -> None:
        if self._is_base(word):
            self._bases[name] = self._expanded(word)
        elif self._is_aimed(word, relative=False):
            self._tainted.add(name)

    def scan(self, source: str, depth: int, *, looping: bool) -> bool:
        subshells: list[tuple[int, str]] = []  # where each ends, and the folder that it began in
        for node in walk(syntax.parse(source[:_MAX_SOURCE])):
            while subshells and subshells[-1][0] <= node.start_byte:
                self._folder = subshells.pop()[1]
            if node.type in ("subshell", "command_substitution"):
                subshells.append((node.end_byte, self._folder))
            elif node.type in ("variable_assignment", "for_statement"):
                self._assign(node)
            elif node.type in ("command", "file_redirect") and self._destroys(node, depth):
                functions = [each for each in _above(node) if each.type == "function_definition"]
                if (looping and not functions) or any(map(self._repeats, _above(node))):
                    return True
                self._destructive.update(text(each.child_by_field_name("name")) for each in functions)
            elif node.type == "command":
                looping = looping or _command(node)[0] in _WAITS
                if self._nested(node, depth, looping=False):
                    return True
        return False

    def _assign(self, node: Node) -> None:
        name = node.child_by_field_name("name") or node.child_by_field_name("variable")
        for value in node.children_by_field_name("value"):
            self.bind(text(name), text(value))

    def _destroys(self, node: Node, depth: int) -> bool:
        if node.type == "file_redirect":
            empties = any(child.type in (">", ">|", "&>") for child in node.children)
            return empties and self._is_aimed(text(node.child_by_field_name("destination")))
        program, arguments = _command(node)
        targets = [word for word in arguments if not word.startswith("-")]
        if program == "cd":
            folders = (self._path(word) for word in targets if self._is_aimed(word))
            self._folder = next((each if self._aimed.search(each) else _SOME_WATCHED for each in folders), "")
        elif program == "read" and self._is_fed(node):
            self._tainted.update(targets)
        elif program in _DESTROYS_ALL or (program in ("sed", "perl") and any(map(_IN_PLACE.match, arguments))):
            files = targets[program in ("sed", "perl") :]  # the first is its script
            if program == "mv" and files and self._is_base(files[-1]):
                files.pop()
            return any(map(self._is_aimed, files)) or ("xargs" in text(node) and self._is_fed(node))
        elif program == "find":
            acts = "-delete" in arguments or any(basename(word) in _DESTROYS_ALL for word in arguments)
            return acts and not _finds_bystanders(arguments) and self._is_aimed(arguments[0] if arguments else "")
        elif program in ("cp", "tee", "install"):
            keeps = {"-a", "-t", "--append"}.intersection(arguments)
            return not keeps and any(self._is_aimed(word) and not self._is_base(word) for word in targets[-1:])
        elif program == "dd":
            return any(word.startswith("of=") and self._is_aimed(word[3:]) for word in arguments)
        return program in self._destructive or self._nested(node, depth, looping=True)

    def _nested(self, node: Node, depth: int, *, looping: bool) -> bool:
        program, arguments = _command(node)
        if INTERPRETER.fullmatch(program):
            return looping and is_cleaner(Process(0, (program, *arguments)), self._aimed, once=True)
        if program == "watch":
            source, looping = " ".join(_operands(arguments)), True
        else:
            source = (
                " ".join(arguments) if program == "eval" else (SHELL.fullmatch(program) and _inline(arguments)) or ""
            )
        return bool(source) and depth < _MAX_DEPTH and self.scan(source, depth + 1, looping=looping)

    def _is_fed(self, node: Node) -> bool:
        """Whether an earlier stage of a pipeline lists a watched folder."""
        firsts = [each.children[0] for each in _above(node) if each.type == "pipeline"]
        return any(
            self._is_aimed(word, relative=False)
            for first in firsts
            if first.end_byte < node.start_byte and first.type == "command" and _lists(*_command(first))
            for word in text(first).split()
        )

    def _is_aimed(self, word: str, *, relative: bool = True) -> bool:
        """What a command prints is a path only if that command lists paths."""
        word = self._expanded(word)
        if aims.is_bystander(word):
            return False
        if inner := re.search(r"(?:\$\(|`)\s*([\w./-]+)([^)`]*)", word):
            program, arguments = basename(inner[1]), inner[2].split()
            aimed = any(self._is_aimed(each, relative=False) for each in arguments if "$(" not in each)
            if inner.start() == 0 and aimed and _lists(program, arguments):
                return True
            word = word[: inner.start()] or "/"
        if self._tainted.intersection(_VARIABLE.findall(word)):
            return True
        return bool(word and self._aimed.search(self._path(word) if relative or "*" in word else word))

    def _is_base(self, word: str) -> bool:
        return "$(" not in word and aims.is_above(self._expanded(word), self._aimed)

    def _expanded(self, word: str) -> str:
        word = word.replace('"', "").replace("'", "")
        return _VARIABLE.sub(lambda found: self._bases.get(found[1], found[0]), word)

    def _path(self, word: str) -> str:
        word = self._expanded(word)
        if not self._folder or word.startswith(("/", "~", "$", "&")):
            return word
        return posixpath.normpath(f"{self._folder}/{word}")[-_MAX_PATH:]

    def _repeats(self, node: Node) -> bool:
        """One pass over a list is a deletion, and no cleaner."""
        if node.type not in ("while_statement", "for_statement", "c_style_for_statement"):
            return False
        if node.id not in self._repeating:
            around = node.parent if node.parent and node.parent.type == "pipeline" else node
            programs = [_command(each)[0] for each in walk(around) if each.type == "command"]
            endless = node.type == "c_style_for_statement" or (
                node.type == "while_statement" and "read" not in programs
            )
            self._repeating[node.id] = endless or bool(_WAITS.intersection(programs))
        return self._repeating[node.id]


def _finds_bystanders(arguments: Sequence[str]) -> bool:
    names = [name for option, name in pairwise(arguments) if option in ("-name", "-iname")]
    return bool(names) and all(map(aims.is_bystander, names)) and not {"!", "\\!", "-not", "-o"} & set(arguments)


def _lists(program: str, arguments: Sequence[str]) -> bool:
    if program in ("grep", "rg"):
        return any(re.fullmatch(r"-\w*l\w*", word) for word in arguments)
    return program in _LISTS and (program != "jq" or any("transcript_path" in word for word in arguments))


def _above(node: Node) -> Iterator[Node]:
    for _ in range(_MAX_ABOVE):
        if (parent := node.parent) is None:
            return
        yield (node := parent)


def _command(node: Node) -> tuple[str, list[str]]:
    words = syntax.words(node)
    while words and basename(words[0]) in _PREFIXES:
        words = _operands(words[1:])
    return (basename(words[0]).lstrip("\\"), words[1:]) if words else ("", [])


def _operands(words: Sequence[str]) -> list[str]:
    """What follows a launcher's own options, numbers and assignments."""
    own = re.compile(r"-.*|[\d.]+[smh]?|\w+=\S*|\{\}")
    return list(words[next((n for n, word in enumerate(words) if not own.fullmatch(word)), len(words)) :])


def _inline(arguments: Sequence[str]) -> str | None:
    flag = next((n for n, word in enumerate(arguments) if re.fullmatch(r"-\w*c\w*", word)), None)
    return None if flag is None else next((word for word in arguments[flag + 1 :] if not word.startswith("-")), None)
