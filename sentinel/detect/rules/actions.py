"""Reads a command for what it would do. That tells `rm FILE` from `echo "rm FILE"` and from `cat FILE`.

Nothing is run, and every branch counts as taken.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from tree_sitter import Node

from sentinel.agents.fields import basename
from sentinel.agents.registry import AGENTS
from sentinel.detect import plain, syntax
from sentinel.detect.rules.effects import FED, effects, found_by, launched
from sentinel.detect.rules.targets import Targets

_SHELL = re.compile(r"-?(ba|z|da|k|a)?sh")
_INTERPRETER = re.compile(r"(python|perl|ruby|node|nodejs|bun|deno)[\d.]*")
_LISTERS = frozenset({"ls", "echo", "printf", "realpath", "readlink", "fd", "grep", "rg"})
_FINDERS = frozenset({"find", "bfs"})
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=](.*))?\}", re.DOTALL)
_JOINED = re.compile(r"""['"]\s{0,8}[,/+]\s{0,8}['"]/?""")  # as in os.path.join(home, ".claude", "projects")
_LITERAL = re.compile(r"""['"`}]((?:~|/|\.\w)[^\s'"`]{0,400})""")
_BRACES = re.compile(r"([^{}]*)\{([^{},]*,[^{}]*)\}([^{}]*)")
_ASSIGNMENT = "variable_assignment"
_HERE_INPUT = ("heredoc_body", "herestring_redirect")
_KNOWN = {"HOME": "~"} | {
    agent.variable: f"~/{agent.folder}"
    for agent in AGENTS.values()
    if agent.variable and agent.variable not in ("XDG_DATA_HOME", "GEMINI_CLI_HOME")  # these name a folder above
}
_MAX_DEPTH = 8
_MAX_WORD = 4096
_MAX_STEPS = 50_000


class Action(NamedTuple):
    effect: str
    program: str | None = None
    arguments: str | None = None
    target: str | None = None
    target_kind: str | None = None
    variable: str | None = None
    value: str | None = None


@dataclass(frozen=True)
class _Scope:
    """What a subshell's changes are undone to."""

    cwd: str | None
    variables: dict[str, str]


@dataclass
class Reading:
    targets: Targets
    cwd: str | None
    actions: dict[Action, None] = field(default_factory=dict)
    cut: bool = False  # some of it was too long or too deep to be read
    _variables: dict[str, str] = field(default_factory=lambda: dict(_KNOWN))
    _listed: list[str] = field(default_factory=list)  # the paths that earlier stages of this pipeline print
    _pushed: list[str | None] = field(default_factory=list)
    _steps: int = 0

    def script(self, source: str, depth: int = 0) -> None:
        if depth > _MAX_DEPTH or not self._spend(len(source) // 16):
            self.cut = True
            return
        if pipelines := plain.pipelines(source):
            for stages in pipelines:
                self._listed = []
                for words in stages:
                    self.command(words, depth)
        else:
            self._walk(source, depth)

    def _walk(self, source: str, depth: int) -> None:
        self.cut |= syntax.readable(source) != source
        # Each node comes with the number of pipelines that it lies in, and with the here-document that it reads.
        stack: list[tuple[Node, int, str] | _Scope] = [(syntax.parse(source), 0, "")]
        while stack and self._spend(1):
            if isinstance(top := stack.pop(), _Scope):
                self._leave(top)
                continue
            node, piped, given = top
            children, kind = node.named_children, node.type
            if not piped and kind in ("command", "pipeline"):
                self._listed = []
            if kind in ("subshell", "command_substitution"):
                stack.append(self._enter())
            elif kind == "command":
                prefixes = [each for each in children if each.type == _ASSIGNMENT]
                assignments = ["=".join(self._assignment(each, depth)) for each in prefixes]
                words = ["env", *assignments] * bool(prefixes) + self._words(node, depth)
                self.command(words, depth, given or _here_input(children))
                children = [each for each in children if each.type != _ASSIGNMENT]
                children += [part for each in prefixes for part in each.named_children]
            elif kind == _ASSIGNMENT:
                self._set(*self._assignment(node, depth))
            elif kind == "for_statement":
                values = [self._word(each, depth) for each in node.children_by_field_name("value")]
                self._variables[syntax.text(node.child_by_field_name("variable"))] = self._gravest(values)
            elif kind == "file_redirect":
                self._redirect(node, depth)
            elif kind == "redirected_statement":
                given = _here_input(children)
            elif kind not in ("list", "pipeline"):
                given = ""
            piped += (kind == "pipeline") - bool(piped and _precedes_its_pipeline(node))
            stack += [(child, piped, given) for child in reversed(children) if child.named_child_count]

    def command(self, words: Sequence[str], depth: int = 0, given: str = "") -> None:
        words, assignments, fed = launched(words)
        scope = self._enter() if assignments else None  # they hold for this command alone
        for assignment in assignments:
            self._set(*assignment.split("=", 1))
        self._run(words, fed, depth, given)
        if scope:
            self._variables = scope.variables

    def _run(self, words: list[str], fed: bool, depth: int, given: str) -> None:
        if not words or depth > _MAX_DEPTH or not self._spend(len(words) // 4):
            self.cut |= bool(words)
            return
        program, arguments = basename(words[0]), words[1:]
        if fed and self._listed:
            listed = self._gravest(self._listed)
            arguments = [each.replace(FED, listed) for each in arguments] + [listed] * (FED not in " ".join(words))
        shown = " ".join(arguments)[:_MAX_WORD]
        self.actions[Action("run", program, shown)] = None
        for effect, word in effects(program, arguments, self._is_agent_folder):
            self.aim(effect, word, program, shown)
        if program in ("cd", "pushd"):
            self._pushed += [self.cwd] * (program == "pushd")
            self.cwd = self._resolve(next((each for each in arguments if not each.startswith("-")), "~"))
        elif program == "popd" and self._pushed:
            self.cwd = self._pushed.pop()
        elif program == "read" and self._listed:
            self._variables |= dict.fromkeys(arguments[-1:], self._gravest(self._listed))
        elif program in _FINDERS:
            self._find(program, arguments, shown, depth)
        elif program in _LISTERS:
            self._listed = self._printed(words)
        elif program == "eval":
            self.script(" ".join(arguments), depth + 1)
        elif _SHELL.fullmatch(program):
            self._shell(arguments, given, depth)
        elif _INTERPRETER.fullmatch(program):
            self._code(program, shown, "\n".join([*arguments, given]))
        elif len(words) == 1 and " " in words[0]:  # as in `watch 'rm FILE'`
            self.script(words[0], depth + 1)

    def aim(self, effect: str, word: str, program: str | None = None, arguments: str | None = None) -> None:
        if word and self._spend(1):
            target = self._resolve(word)
            self.actions[Action(effect, program, arguments, target, self.targets.kind(target))] = None

    def _find(self, program: str, arguments: list[str], shown: str, depth: int) -> None:
        self._listed = found = found_by(arguments)
        tests = arguments[: arguments.index("-delete")] if "-delete" in arguments else []
        prunes = tests[-3:] in (["-type", "d", "-empty"], ["-empty", "-type", "d"]) and arguments[-1] == "-delete"
        harmless = prunes and arguments.count("-delete") == 1 and not {"!", "-not"} & set(tests)
        for glob in found if "-delete" in arguments and not harmless else ():
            self.aim("delete", glob, program, shown)
        for at, word in enumerate(arguments):
            if word in ("-exec", "-execdir", "-ok") and self._spend(len(arguments) // 4):
                words = takewhile(lambda each: each not in (";", "+"), arguments[at + 1 :])
                gravest = self._gravest(found)
                self.command([each.replace(FED, gravest)[:_MAX_WORD] for each in words], depth + 1)

    def _shell(self, arguments: list[str], given: str, depth: int) -> None:
        flag = next((at for at, word in enumerate(arguments) if word[:1] == "-" != word[1:2] and "c" in word), None)
        operands = [word for word in arguments[flag or 0 :] if not word.startswith("-")]
        source, *rest = [given] if flag is None else operands or [""]
        if source:
            scope = self._enter()
            self._variables |= {str(number): word for number, word in enumerate(rest[:10])}
            self.script(source, depth + 1)
            self._leave(scope)

    def _enter(self) -> _Scope:
        self._spend(len(self._variables) // 64)
        return _Scope(self.cwd, dict(self._variables))

    def _leave(self, scope: _Scope) -> None:
        self.cwd, self._variables = scope.cwd, scope.variables

    def _code(self, program: str, shown: str, code: str) -> None:
        """Only the paths in another language's code are read, and not what is done with them."""
        code = code[: syntax.MAX_SOURCE]
        for literal in dict.fromkeys([*_LITERAL.findall(code), *_LITERAL.findall(_JOINED.sub("/", code))]):
            for path in (self.targets.resolve(literal, None), self.targets.resolve(literal.lstrip("/"), "~")):
                if self._spend(1) and self.targets.kind(path):
                    self.aim("script", path, program, shown)
                    break

    def _redirect(self, node: Node, depth: int) -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        if operator in (">", ">|", "&>", ">>", "&>>"):
            destination = self._field(node, "destination", depth)
            if not destination.startswith("/dev/"):
                self.aim("append" if operator.endswith(">>") else "overwrite", destination)

    def _set(self, name: str, value: str) -> None:
        self.actions[Action("set", variable=name, value=value)] = None
        self._variables[name] = value

    def _assignment(self, node: Node, depth: int) -> tuple[str, str]:
        return syntax.text(node.child_by_field_name("name")), self._field(node, "value", depth)

    def _words(self, command: Node, depth: int) -> list[str]:
        parts = [command.child_by_field_name("name"), *command.children_by_field_name("argument")]
        return [word for part in parts if part for word in self._alternatives(part, depth)]

    def _alternatives(self, node: Node, depth: int) -> list[str]:
        """Expands a word with one pair of braces, such as `a/{b,c}`."""
        word = self._word(node, depth)
        unquoted = "{" in word and node.type == "concatenation" and any(child.text == b"{" for child in node.children)
        if unquoted and (match := _BRACES.fullmatch(word[:_MAX_WORD])) and self._spend(word.count(",")):
            return [match[1] + each + match[3] for each in match[2].split(",")]
        return [word]

    def _field(self, node: Node, name: str, depth: int) -> str:
        child = node.child_by_field_name(name)
        return self._word(child, depth)[:_MAX_WORD] if child else ""

    def _word(self, node: Node, depth: int) -> str:
        """Without quotes, and expanded as far as the command itself tells. The rest stays as it was written."""
        text = syntax.text(node)
        if depth > 2 * _MAX_DEPTH or not self._spend(len(text) // 256):
            return text[:_MAX_WORD]
        match node.type:
            case "word" if text == "~" or text.startswith("~/"):
                return self._variables["HOME"] + re.sub(r"\\(.)", r"\1", text[1:])
            case "word":
                return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return text[2:-1]
            case "string":
                return self._string(node, depth)
            case "concatenation" | "command_name":
                return "".join(self._word(child, depth + 1) for child in node.children)
            case "simple_expansion" | "expansion" if match := _VARIABLE.fullmatch(text):
                default = match[3] and match[3].replace("$HOME", "~")
                value = self._variables.get(match[1] or match[2]) or default or text
                return value if self._spend(len(value) // 64) else ""
            case "process_substitution":
                return "/dev/fd/63"
            case "command_substitution":
                first = next((each for each in syntax.walk(node) if each.type == "command"), None)
                printed = self._printed(self._words(first, depth + 1)) if first else []
                return self._gravest(printed) or text
        return text

    def _string(self, node: Node, depth: int) -> str:
        raw, at, pieces = node.text or b"", 1, []
        for child in node.named_children:
            if child.type != "string_content":
                start = child.start_byte - node.start_byte
                pieces += [_unescaped(raw[at:start]), self._word(child, depth + 1)]
                at = child.end_byte - node.start_byte
        return "".join([*pieces, _unescaped(raw[at:-1])])

    def _printed(self, words: list[str]) -> list[str]:
        """The paths that a command prints, if it is one that lists files."""
        program, operands = basename(words[0]) if words else "", [each for each in words[1:] if each[:1] != "-"]
        if program in _FINDERS:
            return found_by(words[1:])
        if program in ("grep", "rg", "fd"):
            return operands[1:] or self._listed
        return (operands or ["."] * (program == "ls")) if program in _LISTERS else []

    def _gravest(self, words: Sequence[str]) -> str:
        """One word has to stand for all, so it is one that matters, if any does."""
        known = (word for word in words if self._spend(1) and self.targets.kind(self._resolve(word)))
        return next(known, words[0] if words else "")[:_MAX_WORD]

    def _is_agent_folder(self, word: str) -> bool:
        return self.targets.is_agent_folder(self._resolve(word))

    def _resolve(self, word: str) -> str:
        return self.targets.resolve(word[:_MAX_WORD], self.cwd)[:_MAX_WORD]

    def _spend(self, steps: int) -> bool:
        """Expansions and nested shells can multiply a short command without end."""
        self._steps += steps
        self.cut |= self._steps > _MAX_STEPS
        return self._steps <= _MAX_STEPS


def _precedes_its_pipeline(node: Node) -> bool:
    """The grammar reads `a && b 2>&1 | c` as if `a` fed `c` too."""
    statement = node.parent if node.type == "list" else None
    pipeline = statement.parent if statement and statement.type == "redirected_statement" else None
    return bool(pipeline and pipeline.type == "pipeline" and pipeline.children[0] == statement)


def _here_input(redirects: list[Node]) -> str:
    parts = [part for each in redirects if each.type.endswith("_redirect") for part in (each, *each.named_children)]
    found = next((syntax.text(part) for part in parts if part.type in _HERE_INPUT), "")
    return syntax.unquoted(found[3:].strip()) if found.startswith("<<<") else found


def _unescaped(raw: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", raw.decode(errors="replace"))
