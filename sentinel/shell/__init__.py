"""The one reader of shell text. It runs nothing, looks at no file and knows no agent.

What was written, by `syntax`:

    commands(source)  Every simple command, with those in blocks and `$(…)`. A `Command` has `words`, `assignments`,
                      `redirects`, its here-document as `input`, and the `joint` to the next (`|` in a pipeline).
                      A `Word` has its `text` without quotes, and lies at `source[word.start : word.end]`.
    parse(source)     The same as a tree of `Command`s and `Block`s.

What a command starts, by `wrappers`:

    launched(argv)    The program behind `sudo -u`, `env`, `timeout`, `flock`, `xargs` and their kind.
    inline_script(argv)  The text that `bash -c` is given, to be parsed in turn.

What it would do, by `reading`, which has `expansion` for its words, `paths` for its links and `outputs` for its pipes:

    read(source, cwd) Each `Action`: a program that it runs, a variable that it sets, or a file that it reads, writes
                      or destroys. `WRITES` and `DESTROYS` name those effects. It follows variables, `cd`, loops,
                      functions, pipes, links, `find`, `eval` and nested shells, and takes every branch.
                      It tells whom the command contacts and what it sends there, by `network`.
                      It also reads PowerShell, and the code that `python -c` and its kind are given.
    Reading           The same with more to say: arguments in place of a script, variables, links that exist already.
    named_paths(code), writes_files(code)  A wider guess at the `code` that `python -c` and its kind are given.

What can be told with no parser, as before sealing or to spare the parser, is in `unparsed`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sentinel.shell.effects import DESTROYS, WRITES
    from sentinel.shell.paths import Link, Paths
    from sentinel.shell.reading import Action, Reading, read
    from sentinel.shell.scripts import joined, named_paths, writes_files
    from sentinel.shell.syntax import Block, Command, Redirect, Script, Word, commands, parse
    from sentinel.shell.wrappers import INTERPRETER, SHELL, Launch, inline_script, launched

__all__ = [
    "DESTROYS",
    "INTERPRETER",
    "SHELL",
    "WRITES",
    "Action",
    "Block",
    "Command",
    "Launch",
    "Link",
    "Paths",
    "Reading",
    "Redirect",
    "Script",
    "Word",
    "commands",
    "inline_script",
    "joined",
    "launched",
    "named_paths",
    "parse",
    "read",
    "writes_files",
]
_MODULES = {
    "effects": "DESTROYS WRITES",
    "paths": "Link Paths",
    "reading": "Action Reading read",
    "scripts": "joined named_paths writes_files",
    "syntax": "Block Command Redirect Script Word commands parse",
    "wrappers": "INTERPRETER SHELL Launch inline_script launched",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads a name's module on first use. Redaction and the sealing process need only a few small ones."""
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
