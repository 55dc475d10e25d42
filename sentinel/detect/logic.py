"""What a command's own logic says must have been run. Whatever it leaves open is left out."""

import re
from dataclasses import dataclass, field

from tree_sitter import Node

from sentinel.detect import plain, syntax

# Those of bash, zsh and dash.
BUILTINS = frozenset(
    ": [ [[ alias autoload bg bind break builtin caller cd chdir command compgen complete continue declare dirs disown"
    " echo emulate enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout"
    " mapfile noglob popd print printf pushd pwd read readarray readonly rehash return set setopt shift shopt source"
    " suspend test time times trap true type typeset ulimit umask unalias unset unsetopt wait whence where"
    " which".split()
)
# After one of these, a name may mean something else, or the shell may be gone.
_UNSETTLING = frozenset(
    ". alias autoload builtin command enable eval exec exit hash kill logout return source trap".split()
)
_ACTIVATION = re.compile(r"(.*/)?bin/activate")
_PLAIN_NAME = re.compile(r"[\w./+-]+")
_SEQUENCES = ("program", "compound_statement", "subshell")
_MAX_DEPTH = 100


@dataclass
class Needed:
    """Names as they were typed."""

    succeeded: list[str] = field(default_factory=list)  # the status of 0 can only have come from them
    reached: list[str] = field(default_factory=list)  # the shell tried them, and may not have found them


def needed(command: str, *, succeeded: bool) -> Needed:
    reader = _Reader()
    if ">" not in command and (pipelines := plain.pipelines(command)):
        for stages in pipelines if succeeded else pipelines[:1]:
            for words in stages:
                reader.note(words)
                reader.reach(words[0], succeeded and words is stages[-1])
    elif not (root := syntax.parse(command)).has_error and syntax.readable(command) == command:
        reader.visit(root, succeeded, 0)
    return reader.found


def programs(command: str) -> list[list[str]]:
    """The words of every simple command in it, whether or not it is reached."""
    return [syntax.words(node) for node in syntax.walk(syntax.parse(command)) if node.type == "command"]


class _Reader:
    """Visits what is certainly reached, in order, until something makes the rest uncertain."""

    def __init__(self) -> None:
        self.found = Needed()
        self._functions: set[str] = set()
        self._lost = False
        self._may_abort = False  # `set -e` is on

    def visit(self, node: Node, ok: bool, depth: int) -> None:
        parts = [child for child in node.children if child.type not in ("comment", "(", ")", "{", "}", ";", "\n")]
        if self._lost or depth > _MAX_DEPTH:
            self._lost = True
        elif node.type in _SEQUENCES:
            self._sequence(parts, ok, depth)
        elif node.type == "list" and len(parts) == 3:
            both = ok and parts[1].type == "&&"
            self.visit(parts[0], both, depth + 1)
            if both:
                self.visit(parts[2], True, depth + 1)
            else:
                self._pass_over(parts[2])
        elif node.type == "pipeline":
            stages = [part for part in parts if part.is_named]
            for stage in stages:
                self.visit(stage, ok and stage is stages[-1], depth + 1)
        elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            # The grammar hangs the rest of a line that has a here-document on that redirection.
            alone = not any(each.type in ("&&", "||", "pipeline", "&") for part in parts[1:] for each in part.children)
            if alone and (ok or all(map(_cannot_fail, parts[1:]))):
                self.visit(body, ok, depth + 1)
            else:
                self._pass_over(node)
        elif node.type == "command":
            self._command(node, ok)
        else:
            self._pass_over(node)

    def _sequence(self, parts: list[Node], ok: bool, depth: int) -> None:
        for number, part in enumerate(parts):
            following = parts[number + 1].type if number + 1 < len(parts) else None
            if following == "&":
                self._pass_over(part)
            elif part.type != "&":
                self.visit(part, ok and following is None, depth + 1)
                self._lost = self._lost or (self._may_abort and not ok)

    def _command(self, node: Node, ok: bool) -> None:
        self._pass_over(node)
        if ok or all(_cannot_fail(child) for child in node.children if child.type.endswith("_redirect")):
            self.reach(syntax.text(node.child_by_field_name("name")), ok)

    def reach(self, name: str, ok: bool) -> None:
        if not self._lost and _PLAIN_NAME.fullmatch(name) and name not in BUILTINS and name not in self._functions:
            self.found.reached.append(name)
            self.found.succeeded += [name] * ok

    def _pass_over(self, root: Node) -> None:
        """For a part that may or may not have run."""
        for node in syntax.walk(root):
            if node.type == "function_definition":
                self._functions.add(syntax.text(node.child_by_field_name("name")))
            elif node.type == "command":
                self.note(syntax.words(node))

    def note(self, words: list[str]) -> None:
        """What this command could have done to the rest."""
        name, *arguments = words
        activates = name in (".", "source") and bool(arguments and _ACTIVATION.fullmatch(arguments[0]))
        options = " ".join(arguments) if name in ("set", "setopt") else ""
        self._may_abort = self._may_abort or bool(options)
        dry = options and re.search(r"-\w*[nt]\b|noexec|onecmd", options)
        self._lost = self._lost or bool(dry) or (name in _UNSETTLING and not activates) or "$" in name


def _cannot_fail(redirect: Node) -> bool:
    return bool(re.fullmatch(r"\d?>&\d|(\d|&)?>>? ?/dev/null", syntax.text(redirect)))
