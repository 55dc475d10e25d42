"""The options that narrow a list, and the completion of their values."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import click
from msgspec.structs import replace

from sentinel.api.requests import Sessions
from sentinel.cli.options import Command, Place
from sentinel.cli.times import parse_moment
from sentinel.model.calls import Verdict
from sentinel.model.clock import LAST_MOMENT
from sentinel.model.findings import Severity
from sentinel.model.text import shorten, text_of
from sentinel.model.views import Selection

_PLAIN = re.compile(r"\w[\w.-]*", re.ASCII)  # a shell inserts a completion unquoted
_OPTIONS = ("since", "until", "agent", "project", "session", "incident", "kind", "severity", "verdict")


def complete_session(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    given = context.params
    try:
        target = Place(given.get("store"), given.get("home"), None, None).target()
        known = [each.id for each in target.read(Sessions())]
    except Exception:  # There is no place for a message in the middle of a command line.
        return []
    return [each for each in ("last", *known) if each.startswith(typed) and _PLAIN.fullmatch(each)]


def session_argument(*, required: bool = False, several: bool = False) -> Callable[[Command], Command]:
    """Adds the SESSION argument, which `filtered` treats like `--session`."""
    metavar = "[SESSION]..." if several else "SESSION" if required else "[SESSION]"
    return click.argument(
        "named", metavar=metavar, required=required, nargs=-1 if several else 1, shell_complete=complete_session
    )


def filtered(kind: str, kinds: Iterable[str], *, without: Iterable[str] = ()) -> Callable[[Command], Command]:
    """Adds the filters, and passes them as `selection`. `kind` is the help for --kind, and `kinds` complete it."""
    options = {
        "since": click.option("--since", metavar="TIME", help="Such as 2h, yesterday or '2026-12-25 14:30'."),
        "until": click.option("--until", metavar="TIME", help="Up to the end of that day, minute or second."),
        "agent": _several("agent", "NAME", "Such as claude-code or codex.", _agents),
        "project": click.option("--project", multiple=True, metavar="DIR", help="A folder's path or its name."),
        "session": click.option(
            "--session",
            multiple=True,
            metavar="SESSION",
            shell_complete=complete_session,
            help="Its id, a prefix, or last.",
        ),
        "incident": click.option(
            "--incident", type=click.IntRange(0, 2**62), metavar="ID", help="That incident's sessions and findings."
        ),
        "kind": _several("kind", "KIND", kind, lambda: kinds),
        "severity": _several("severity", "LEVEL", f"{', '.join(Severity)}.", lambda: Severity),
        "verdict": _several("verdict", "VERDICT", f"{', '.join(Verdict)}.", lambda: Verdict),
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_selection(*arguments: Any, named: str | tuple[str, ...] | None = None, **others: Any) -> int | None:
            selection = _selection({name: others.pop(name, None) for name in _OPTIONS})
            sessions = (named,) if isinstance(named, str) else named or ()
            selection = replace(selection, sessions=(*map(text_of, sessions), *selection.sessions))
            return command(*arguments, selection=selection, **others)

        for name in reversed(_OPTIONS):
            if name not in without:
                options[name](with_selection)
        return with_selection

    return decorate


def _several(name: str, metavar: str, text: str, offered: Callable[[], Iterable[str]]) -> Callable[[Command], Command]:
    def complete(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        return [str(each) for each in offered() if each.startswith(typed)]

    return click.option(f"--{name}", multiple=True, metavar=metavar, help=text, shell_complete=complete)


def _agents() -> Iterable[str]:
    from sentinel.agents.registry import AGENTS  # slow to import

    return AGENTS


def _is_preferred(agent: str) -> bool:
    """`claude` means Claude Code, and not an agent of the table whose name begins alike."""
    from sentinel.agents.listed.table import LISTED

    return all(agent != each.name for each in LISTED)


def _selection(given: dict[str, Any]) -> Selection:
    since, until = _moment(given, "since", 0), _moment(given, "until", LAST_MOMENT)
    if since > until:
        raise click.UsageError("--since is later than --until.")
    return Selection(
        since=since,
        until=until,
        agents=_among(given, "agent", _agents, _is_preferred),
        projects=tuple(text_of(_folder(each)) for each in given["project"] or ()),
        sessions=tuple(map(text_of, given["session"] or ())),
        incident=given["incident"],
        kinds=tuple(map(text_of, _words(given["kind"]))),
        severities=tuple(map(Severity, _among(given, "severity", lambda: Severity))),
        verdicts=tuple(map(Verdict, _among(given, "verdict", lambda: Verdict))),
    )


def _moment(given: dict[str, Any], name: str, default: int) -> int:
    try:
        return default if given[name] is None else parse_moment(given[name][:100], datetime.now(), end=name == "until")
    except ValueError as error:
        raise click.UsageError(f"--{name}: {error}") from None


def _words(values: Iterable[str] | None) -> list[str]:
    return [word.strip().lower() for value in values or () for word in value.split(",") if word.strip()]


def _among(
    given: dict[str, Any], name: str, known: Callable[[], Iterable[str]], preferred: Callable[[str], bool] = bool
) -> tuple[str, ...]:
    """Expands each value of an option to the known name that it begins. Among several, a preferred name wins."""
    chosen = []
    for word in _words(given[name]):
        fitting = [word] if word in list(known()) else [str(each) for each in known() if each.startswith(word)]
        fitting = list(filter(preferred, fitting)) or fitting
        if len(fitting) != 1:
            raise click.UsageError(f"There is no {name} `{shorten(word, 60)}`. There are: {', '.join(known())}.")
        chosen += fitting
    return tuple(chosen)


def _folder(text: str) -> str:
    is_path = text in (".", "..", "~") or text.startswith(("/", "./", "../", "~/"))
    return os.path.abspath(os.path.expanduser(text)) if is_path else text
