"""Which programs a command must have run, by its control flow. Those that are uncertain are left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sentinel import shell
from sentinel.shell.syntax import Statement, flattened

# The builtins of bash, zsh and dash.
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
_NOTED = _UNSETTLING | {"set", "setopt"}
_ACTIVATION = re.compile(r"(.*/)?bin/activate")
_PLAIN_NAME = re.compile(r"[\w./+-]+")


@dataclass
class Needed:
    """The programs that a command must have run, named as they were typed."""

    succeeded: list[str] = field(default_factory=list)  # the status of 0 can only have come from them
    reached: list[str] = field(default_factory=list)  # the shell tried them, and may not have found them


@lru_cache(64)  # no caller may change the answer
def needed(command: str, *, succeeded: bool) -> Needed:
    reader, script = _Reader(), shell.parse(command)
    if not script.broken and not script.cut:
        reader.sequence(script.body, succeeded)
    return reader.found


class _Reader:
    """Visits what is certainly reached, in order, until something makes the rest uncertain."""

    def __init__(self) -> None:
        self.found = Needed()
        self._functions: set[str] = set()
        self._lost = False
        self._may_abort = False  # `set -e` is on

    def sequence(self, body: Sequence[Statement], ok: bool) -> None:
        """Visits a list of statements. `ok` says that the list exited with status 0."""
        for chain in _split(body, (";", "&")):
            if chain[-1].joint == "&":
                self._pass_over(chain)
            else:
                self._chain(_split(chain, ("&&", "||")), ok and chain[-1] is body[-1])
                self._lost = self._lost or (self._may_abort and not ok)

    def _chain(self, pipelines: list[list[Statement]], ok: bool) -> None:
        """Visits an `&&`/`||` chain. The first pipeline ran; status 0 adds each after the last `||` operand."""
        last_or = max((at for at, stages in enumerate(pipelines) if stages[-1].joint == "||"), default=-2)
        for at, stages in enumerate(pipelines):
            succeeded = ok and at > last_or + 1
            if succeeded or at == 0:
                for stage in stages:
                    self._statement(stage, succeeded and stage is stages[-1])
            else:
                self._pass_over(stages)

    def _statement(self, statement: Statement, ok: bool) -> None:
        starts = ok or (not statement.input and all(map(_cannot_fail, statement.redirects)))
        if starts and isinstance(statement, shell.Block) and statement.kind in ("group", "subshell"):
            self.sequence(statement.body, ok)
            return
        self._pass_over([statement])
        if starts and isinstance(statement, shell.Command) and statement.words:
            self._reach(statement.words[0].text, ok)

    def _reach(self, name: str, ok: bool) -> None:
        if not self._lost and _PLAIN_NAME.fullmatch(name) and name not in BUILTINS and name not in self._functions:
            self.found.reached.append(name)
            if ok:
                self.found.succeeded.append(name)

    def _pass_over(self, body: Sequence[Statement]) -> None:
        """Notes the functions and side effects of statements that may or may not have run."""
        blocks = list(body)
        while blocks:
            if isinstance(block := blocks.pop(), shell.Block):
                self._functions.update([block.name] if block.kind == "function" else ())
                blocks += block.body
        for command in flattened(body):
            if command.words and ((name := command.words[0].text) in _NOTED or "$" in name):
                self._note(command.argv)

    def _note(self, words: list[str]) -> None:
        """Notes whether this command can end the shell early or change what later names mean."""
        name, *arguments = words
        activates = name in (".", "source") and bool(arguments and _ACTIVATION.fullmatch(arguments[0]))
        options = " ".join(arguments) if name in ("set", "setopt") else ""
        self._may_abort = self._may_abort or bool(options)
        dry = options and re.search(r"-\w*[nt]\b|noexec|onecmd", options)
        self._lost = self._lost or bool(dry) or (name in _UNSETTLING and not activates) or "$" in name


def _split(body: Sequence[Statement], joints: tuple[str, ...]) -> list[list[Statement]]:
    parts: list[list[Statement]] = [[]]
    for each in body:
        parts[-1].append(each)
        if each.joint in joints:
            parts.append([])
    return parts if parts[-1] else parts[:-1]


def _cannot_fail(redirect: shell.Redirect) -> bool:
    return redirect.word.text == "/dev/null" or (redirect.operator == ">&" and redirect.word.text.isdigit())
