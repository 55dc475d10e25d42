"""Reads a command for what it would do. That tells `rm FILE` from `echo "rm FILE"` and from `cat FILE`.

Every branch counts as taken. What the text does not tell, such as an unknown variable, stays as it was written.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Literal, NamedTuple

from sentinel.shell import network, powershell, scripts
from sentinel.shell.effects import FILTERS, UNKNOWN_NAME, WRITES, Effect, effects
from sentinel.shell.expansion import MAX_STEPS, MAX_TEXT, MAX_VALUES, Expansion
from sentinel.shell.find import Found, fd_as_find, found_by
from sentinel.shell.outputs import printed_by, text_added_by
from sentinel.shell.paths import MAX_WORD, FileSystem, Link, Paths
from sentinel.shell.syntax import Block, Command, Statement, Substitution, Word, flattened, parse
from sentinel.shell.wrappers import ASSIGNMENT, INTERPRETER, SHELL, Launch, launched, shell_operands

_WAITS = frozenset("sleep usleep inotifywait fswatch".split())
_DECLARERS = frozenset("export declare typeset local readonly".split())
_REDIRECTS = {"<": "read", ">>": "append", "&>>": "append"} | dict.fromkeys((">", ">|", "&>", ">&"), "overwrite")
_LEADING_VARIABLE = re.compile(r"^(?:~|\$([A-Z_]+))(?=/|$)")
CAPTURED = "captured"  # the value of a `read` inside `$(…)`, which shows nobody the content
_MAX_DEPTH = 8
_MAX_NESTING = 60

When = Literal["now", "later", "uncalled"]


class Action(NamedTuple):
    """`run` a program, `set` a variable, run `code` in another language, or one of `effects` on a file.

    Also `contact` a host, `send` it something, or `upload` a whole file to it.
    """

    effect: str
    program: str | None = None  # None for a redirection
    arguments: str | None = None
    target: str | None = None  # resolved, also through links. It may hold wildcards. Of `code`: its folder
    variable: str | None = None
    value: str | None = None  # of a `set` or a `permit`; the text of `code`; the host of an `upload`
    source: str | None = None  # what is copied or moved to the target, as it was written
    spared: tuple[str, ...] = ()  # globs of what is left alone below the target
    when: When = "now"  # `later`: after a wait, or in a loop that goes on. `uncalled`: in a function that nothing calls

    @property
    def writes(self) -> bool:
        """Whether it may put bytes into a file, by itself or as code in another language."""
        return self.effect in WRITES - {"delete"} or (self.effect == "code" and scripts.writes_files(self.value or ""))


def read(source: str, cwd: str | None = None, *, home: str = "~", tool: str = "") -> list[Action]:
    reading = Reading(cwd, variables={"HOME": home})
    reading.script(source, tool=tool)
    return list(reading.actions)


class Reading(Expansion):
    def __init__(
        self,
        cwd: str | None = None,
        paths: Paths | None = None,
        variables: Mapping[str, str] | None = None,
        links: Mapping[str, Link] | None = None,
    ) -> None:
        super().__init__(FileSystem(cwd, paths or Paths(), links or {}), variables or {})
        self.actions: dict[Action, None] = {}
        self.written: dict[str, list[str]] = {}  # by target: the text put there, or the commands that make it
        self._functions: dict[str, Block] = {}
        self._called: set[str] = set()
        self._found: dict[str, Found] = {}  # by the glob that stands for them
        self._pushed: list[str | None] = []
        self._when: When = "now"
        self._texts: list[str] = []  # each command so far, or for `echo` its text
        self._unfilled: list[str] = []  # the targets that the current statements write
        self._whole: list[str] = []  # the files that were read whole
        self._pipeline = 0  # how many of `_whole` came before the current pipeline
        self._captured: dict[str, list[str]] = {}  # the files that each `$(…)` reads, by its text
        self._capturing = 0
        self._sockets: list[str] = []  # the hosts to which `exec` left a descriptor open
        self._is_fed = False  # the current statement has a pipe, a file or a here-document as its input
        self._depth = self._nesting = 0

    @property
    def links(self) -> dict[str, Link]:
        """The links that exist after the command, by path."""
        return self._files.links

    def script(self, source: str, arguments: Sequence[str] = (), *, tool: str = "") -> None:
        """Reads a script, with `arguments` as `$1` and so on. The name of the `tool` may mark it as PowerShell."""
        self._bind(arguments)
        is_powershell = powershell.POWERSHELL.search(tool)
        with self._guarded():
            if not is_powershell:
                self._script(source, [])
            if is_powershell or powershell.resembles(source):
                self._powershell(source)
        self._finish()

    def code(self, source: str, arguments: Sequence[str], program: str, shown: str | None = None) -> None:
        """Reads Python, JavaScript, Perl or Ruby. If the code waits or loops anywhere, all its actions are `later`."""
        before = self._when
        if before == "now" and scripts.waits(source):
            self._when = "later"
        with self._guarded():
            for effect in scripts.changes(source[:MAX_TEXT], arguments) if self._spend(len(source) // 16) else ():
                if effect.name == "shell":
                    with self._subshell():
                        self._script(effect.word, [])
                elif effect.name in ("contact", "send"):
                    host, files = network.host_of(effect.word), (effect.source,) if effect.source else ()
                    self._contact(network.Contact(host, effect.name == "send", files), program, shown)
                else:
                    self._touch(effect._replace(word=_LEADING_VARIABLE.sub(self._value, effect.word)), program, shown)
        self._when = before

    def command(self, argv: Sequence[str]) -> None:
        with self._guarded():
            self._launch(argv, [])
        self._fill(0, 0, [])
        self._finish()

    def target(self, path: str) -> str:
        """The file that a write to this path would reach now."""
        return self._files.follow(self._files.resolve(path))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Marks the reading as `cut` if a part of it fails, and goes on with the rest."""
        before = self._depth, self._nesting, self._capturing
        try:
            yield
        except Exception:  # The agent wrote this text. It must not hide other commands, or stop whoever reads them.
            self.cut = True
            self._depth, self._nesting, self._capturing = before

    def _finish(self) -> None:
        for host in self._sockets:
            self._contact(network.Contact(host, sends=True))
        self._when = "uncalled"
        for name in [name for name in self._functions if name not in self._called]:
            self._statements(self._functions[name].body, [])
        self._when = "now"

    # The methods below take a statement's input as `fed`, and return the paths or text that it is known to print.

    def _script(self, source: str, fed: list[str]) -> list[str]:
        if self._depth > _MAX_DEPTH or not self._spend(len(source) // 16):
            self.cut = True
            return []
        script = parse(source)
        self.cut |= script.cut
        self._depth += 1
        printed = self._statements(script.body, fed)
        self._depth -= 1
        return printed

    def _powershell(self, source: str) -> list[str]:
        script, cut = powershell.as_bash(source) if self._spend(len(source) // 16) else ("", True)
        self.cut |= cut
        with self._subshell():
            return self._script(script, [])

    def _value(self, variable: re.Match[str]) -> str:
        return self._variables.get(variable[1] or "HOME", [variable[0]])[0]

    def _statements(self, body: Sequence[Statement], fed: list[str]) -> list[str]:
        if self._nesting > _MAX_NESTING:
            self.cut = True
            return []
        self._nesting += 1
        printed, piped, outer, said = list[str](), None, self._pipeline, 0
        for each in body:
            if not self._spend(1):
                break
            if piped is None:
                said = len(self._texts)
                self._pipeline = outer if self._is_fed else len(self._whole)
            unfilled, was_fed = len(self._unfilled), self._is_fed
            own, sockets, output = list[str](), list[str](), list[str]()
            with self._guarded():
                given, sockets = self._redirect(each)
                own = given or (fed if piped is None else piped)
                self._is_fed |= piped is not None or bool(given) or any(way == "<" for way, _ in each.redirects)
                output = self._simple(each, own) if isinstance(each, Command) else self._block(each, own)
            self._is_fed = was_fed
            if isinstance(each, Command) and each.argv[:1] == ["exec"]:
                self._sockets += sockets
            else:
                for host in sockets:
                    self._contact(network.Contact(host, sends=True, relays=True))
            self._fill(unfilled, said, own)
            piped = output if each.joint == "|" else None
            printed += output[: MAX_VALUES - len(printed)] if piped is None else ()
        self._nesting, self._pipeline = self._nesting - 1, outer
        return printed

    def _redirect(self, statement: Statement) -> tuple[list[str], list[str]]:
        """Applies a statement's redirections. Returns its input, and the hosts that its output goes to."""
        fed, sockets = [" ".join(self._expand(statement.input.parts))] if statement.input else [], []
        for operator, word in statement.redirects:
            for path in self._expand(word.parts):
                if word.text.startswith("<("):
                    fed.append(path)
                elif host := network.socket_of(path):
                    sockets.append(host)
                elif operator in _REDIRECTS and not re.match(r"/dev/(?!shm/)|>\(|(\d+|-)$", path):
                    self._touch(Effect(_REDIRECTS[operator], path))
        return fed, sockets

    def _fill(self, unfilled: int, said: int, fed: list[str]) -> None:
        """Notes what went into the files that a statement wrote, from where its pipeline began."""
        if targets := self._unfilled[unfilled:]:
            del self._unfilled[unfilled:]
            texts = [*self._texts[max(said, len(self._texts) - MAX_VALUES) :], *fed]
            for target in dict.fromkeys(targets):
                if self._spend(len(texts) // 16):
                    self.written.setdefault(target, []).extend(texts)

    def _contact(self, contact: network.Contact, program: str | None = None, shown: str | None = None) -> None:
        start = len(self._whole)
        for file in contact.files:
            self._touch(Effect("read", file), program, shown)
        files = self._whole[self._pipeline if contact.relays else start :]
        cost = len(self._captured) * (1 + sum(map(len, contact.texts)) // 1024)
        for text, captured in self._captured.items() if self._spend(cost) else ():
            files += captured if any(text in each for each in contact.texts) else ()
        for file in files if self._spend(len(files)) else ():
            self.actions[Action("upload", program, shown, file, value=contact.host, when=self._when)] = None
        effect = "send" if contact.sends else "contact"
        self.actions[Action(effect, program, shown, contact.host, when=self._when)] = None

    def _block(self, block: Block, fed: list[str]) -> list[str]:
        if block.kind == "function":
            self._functions[block.name] = block
            return []
        if block.kind == "subshell":
            with self._subshell():
                return self._statements(block.body, fed)
        if block.kind not in ("for", "while"):
            return self._statements(block.body, fed)
        programs = [launched(each.argv).program for each in flattened(block.body)]
        self._spend(len(programs))
        reads, before = block.kind == "while" and "read" in programs, self._when
        if before == "now" and (_WAITS.intersection(programs) or (block.kind == "while" and not reads)):
            self._when = "later"  # a single pass over a list does not count as `later`
        values = _lines(fed) if reads else self._words(block.words) or self._variables.get("@", [])
        printed = []
        for value in values if values and (reads or block.kind == "for") else [""]:
            if block.name and value:
                self._variables[block.name] = [value]
            printed += self._statements(block.body, [value] if reads and value else fed)
            if self._steps > MAX_STEPS // 2:  # what follows the loop must still be read
                self.cut = True
                break
        self._when = self._when if _WAITS.intersection(programs) else before
        return printed

    def _simple(self, command: Command, fed: list[str]) -> list[str]:
        if command.words and command.words[0].text in _DECLARERS:
            self._assign([word for word in command.words if ASSIGNMENT.match(word.text)])
            return []
        argv, outer = self._words(command.words), self._variables
        if argv and command.assignments:  # they hold for this command alone
            self._variables = dict(outer)
        self._assign(command.assignments)
        printed = self._launch(argv, fed) if argv else []
        if argv and command.assignments and argv[0] != "read":
            self._variables = outer
        return printed

    def _launch(self, argv: Sequence[str], fed: list[str]) -> list[str]:
        launch = launched(argv)
        if set(launch.wrappers) <= {"command", "builtin", "time"} and not launch.assignments:
            return self._run(launch, fed)
        with self._subshell():
            for name, _, value in (each.partition("=") for each in launch.assignments):
                self._set(name, [value])
            if launch.folder:
                self._files.cwd = self._files.resolve(launch.folder)
            if "watch" in launch.wrappers and self._when == "now":
                self._when = "later"
            if not {"xargs", "parallel"} & set(launch.wrappers):
                return self._run(launch, fed)
            words, items, mark = launch.argv, _lines(fed), launch.placeholder or "{}"
            if ":::" in words:
                words, items = words[: words.index(":::")], words[words.index(":::") + 1 :]
            items = items or [UNKNOWN_NAME]
            words = words if any(mark in word for word in words) else [*words, mark]
            affordable = (item for item in items if self._spend(len(words) // 16))
            return [path for item in affordable for path in self._run(Launch(_filled(words, mark, item)), [])]

    def _run(self, launch: Launch, fed: list[str]) -> list[str]:
        if not launch.argv or not self._spend(1 + len(launch.argv) // 4):
            return []
        program, arguments = launch.program, launch.argv[1:]
        shown = " ".join(arguments)[:MAX_WORD]
        self.actions[Action("run", program, shown, when=self._when)] = None
        self._texts += text_added_by(program, arguments)
        for effect in effects(program, arguments, self._files.is_folder, " ".join(fed)):
            self._touch(effect, program, shown)
        for contact in network.contacts(program, arguments, self._is_fed):
            self._contact(contact, program, shown)
        if program in _WAITS and self._when == "now":
            self._when = "later"
        if launch.argv[0] in self._functions:
            return self._call(self._functions[launch.argv[0]], arguments, fed)
        if program in ("find", "bfs", "gfind", "fd", "fdfind"):
            return self._find(program, fd_as_find(arguments) if program.startswith("fd") else arguments, shown)
        if program in ("eval", "trap"):
            return self._script(" ".join(arguments if program == "eval" else arguments[:1]), fed)
        if powershell.POWERSHELL.fullmatch(program):
            return self._powershell(powershell.script_of(arguments) or "\n".join(fed))
        if SHELL.fullmatch(program) or program in ("at", "batch"):
            inline, operands = shell_operands(launch.argv)
            with self._subshell():
                self._bind(operands[2:] if inline else operands)
                if inline and operands[1:]:
                    self._variables["0"] = operands[1:2]
                return self._script(operands[0], fed) if inline and operands else self._script(" ".join(fed), [])
        if INTERPRETER.fullmatch(program):
            code = "\n".join([*arguments, *fed])[:MAX_TEXT]
            self.actions[Action("code", program, shown, self._files.cwd, value=code, when=self._when)] = None
            source, given = scripts.inline_code(arguments, "\n".join(fed))
            self.code(source, given, program, shown)
        operands = [word for word in arguments if not word.startswith("-")]
        self._builtin(program, arguments, operands, fed)
        return printed_by(program, arguments, operands, fed, self._files.cwd)

    def _call(self, function: Block, arguments: list[str], fed: list[str]) -> list[str]:
        self._called.add(function.name)
        del self._functions[function.name]  # so that a recursive function is read only once
        outer = {name: value for name, value in self._variables.items() if name.isdigit() or name == "@"}
        self._bind(arguments)
        printed = self._statements(function.body, fed)
        self._functions[function.name] = function
        self._variables |= outer
        return printed

    def _find(self, program: str, arguments: list[str], shown: str) -> list[str]:
        printed = []
        for found in takewhile(lambda _: self._spend(1), found_by(arguments)):
            self._found[found.glob] = found
            if not found.command:
                printed.append(found.glob)
            elif found.command == ("-delete",):
                self._touch(Effect("delete", found.glob), program, shown)
            elif self._depth <= _MAX_DEPTH:
                self._depth += 1
                printed += self._launch(_filled(found.command, "{}", found.glob), [])
                self._depth -= 1
            else:
                self.cut = True
        return printed

    def _builtin(self, program: str, arguments: list[str], operands: list[str], fed: list[str]) -> None:
        if program in ("cd", "pushd"):
            self._pushed += [self._files.cwd] if program == "pushd" else []
            default = self._variables.get("OLDPWD", ["$OLDPWD"]) if "-" in arguments else self._variables["HOME"]
            self._variables["OLDPWD"] = [self._files.cwd or "$PWD"]
            self._files.cwd = self._files.follow(self._files.resolve((operands or default)[0]))
        elif program == "popd" and self._pushed:
            self._files.cwd = self._pushed.pop()
        elif program in ("read", "mapfile", "readarray") and fed:
            self._variables |= dict.fromkeys(operands, _lines(fed) or [""])
        elif program == "mkdir":
            self._files.made.update(map(self._files.resolve, operands))
        elif program == "umount":
            links = self.links.items()
            self._files.links = {name: link for name, link in links if name not in map(self._files.resolve, operands)}

    def _touch(self, effect: Effect, program: str | None = None, shown: str | None = None) -> None:
        if not effect.word or not self._spend(1 + len(self.links) // 16):
            return
        name, path = effect.name, self._files.resolve(effect.word)
        if effect.source and name in ("symlink", "hardlink", "mount"):
            self._files.link(name, path, effect.source, relative="-r" in (shown or ""))
            return
        replaces = name in ("delete", "move") or program in ("ln", "mv", "mount")
        if replaces and program != "shred" and not effect.word.endswith(("/", "/.")):
            target = posixpath.join(self._files.follow(posixpath.dirname(path), hard=False), posixpath.basename(path))
            self._files.relink(path, effect, program)
        else:
            target = self._files.follow(path, hard=not replaces)
        value, spared = effect.value, effect.spared
        if found := self._found.get(effect.word):
            spared += found.spared
            if found.only_files and name == "permit" and program:
                on_file = effects(program, (shown or "").replace(effect.word, "a.file").split(), self._files.is_folder)
                value = next(on_file, effect).value
        if name == "read":
            value = CAPTURED if self._capturing else None
            self._whole += [] if program in FILTERS else [target]
            self._texts += self.written.get(target, [])[:MAX_VALUES]
        elif name == "move":
            self._texts += self.written.get(target, [])[:MAX_VALUES]
        elif name in WRITES and name != "delete":
            self._unfilled.append(target)
        self.actions[Action(name, program, shown, target, None, value, effect.source, spared, self._when)] = None

    def _assign(self, words: Sequence[Word]) -> None:
        for word in words:
            name = word.text.partition("=")[0]
            values = [value.partition("=")[2] for value in self._expand(word.parts)]
            if word.text.startswith(f"{name}=("):
                values = [item for value in values for item in value.strip("()").split()]
            self._set(name.rstrip("+"), values)

    def _substituted(self, part: Substitution) -> list[str]:
        start, said, was_fed = len(self._whole), len(self._texts), self._is_fed
        self._capturing, self._is_fed = self._capturing + 1, False
        with self._subshell():
            printed = self._statements(part.body, [])
        self._capturing, self._is_fed = self._capturing - 1, was_fed
        del self._texts[said:]
        if files := self._whole[start:]:
            self._captured[part.text] = files
        return printed if printed and not part.text.startswith(">(") else [part.text]

    def _set(self, name: str, values: list[str]) -> None:
        self.actions[Action("set", variable=name, value=" ".join(values)[:MAX_WORD], when=self._when)] = None
        self._variables[name] = values or [""]


def _lines(fed: Sequence[str]) -> list[str]:
    return [line for text in fed for line in text.splitlines() if line]


def _filled(words: Sequence[str], mark: str, item: str) -> list[str]:
    return [word.replace(mark, item[:MAX_WORD], 16)[:MAX_TEXT] for word in words]
