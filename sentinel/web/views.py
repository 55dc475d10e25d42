"""The viewer's pages. Each view reads its URL, makes one query, and fills a template."""

import gc
import secrets
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib import import_module
from importlib.resources import files
from typing import Any, Literal, get_args
from urllib.parse import urlencode

from msgspec.structs import replace
from starlette.background import BackgroundTask
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from sentinel.agents.registry import AGENTS
from sentinel.api import requests as ask
from sentinel.api.page_records import Day, SessionShown, Shown
from sentinel.investigate import pages
from sentinel.investigate.pages import drawing, tree
from sentinel.investigate.records import Footstep, Match, Moment, Spot
from sentinel.investigate.wording import OF_A_BUNDLE, shell_id
from sentinel.model import clock
from sentinel.model.calls import ACCUSED, Says, Verdict
from sentinel.model.errors import SentinelError, Tampered, describe
from sentinel.model.text import byte_size, counted, revealed, shorten
from sentinel.model.views import Selection, Trust
from sentinel.system.heap import give_back_freed_memory
from sentinel.web import conversation
from sentinel.web.changes import Changes
from sentinel.web.source import Source

_Page = tuple[str, dict[str, Any]]  # a template's name, and its values
_FILES = {"viewer.js": "text/javascript", "viewer.css": "text/css", "icon.svg": "image/svg+xml"}
_EXCERPT = 80  # characters to either side of a match
_NUMBERS = ("page", "record", "generation", "line")
_LEAST = 3  # per cent, so that one false call among thousands can be seen
_BACKED = (Verdict.CONFIRMED, Verdict.WITNESSED)
_TONES = {"ok": _BACKED, "unchecked": tuple(set(Verdict) - {*_BACKED, *ACCUSED}), "critical": ACCUSED}


class _BadAddress(SentinelError):
    pass


class Views:
    def __init__(self, source: Source, changes: Changes) -> None:
        self._source, self._changes = source, changes
        self._templates = pages.environment(__package__, "templates")
        self._templates.filters |= {"ago": _ago, "size": byte_size, "folder": _folder, "agent": _agent_title}
        self._templates.filters |= {"quoted": shlex.quote, "shell_id": shell_id, "shorten": shorten}
        self._templates.filters |= {"markdown": conversation.markdown, "revealed": _revealed}
        self._templates.globals |= {"link": link, "link_of": _link_of, "diff_of": conversation.diff_of}
        self._templates.globals |= {"source": source, "of_a_bundle": OF_A_BUNDLE}
        # No request carries this value, so another user who takes over the port cannot imitate this viewer's pages.
        self._templates.globals["run"] = secrets.token_hex(16)

    def warm_up(self) -> None:
        """Compiles the templates, and gets ready to answer the pages if that happens in this process."""
        for name in self._templates.list_templates(extensions=["html"]):
            self._templates.get_template(name)
        if not self._source.store.private:
            for module in ("investigation", "skills"):
                import_module(f"sentinel.api.{module}")
            with suppress(SentinelError):  # the pages say what is wrong
                list(self._source.read(ask.Prepare()))

    def routes(self) -> list[Route]:
        views: dict[str, Callable[[QueryParams], _Page]] = {
            "": self._sessions if self._source.bundle else self._home,
            "sessions": self._sessions,
            "session": partial(self._session, "conversation"),
            "footprint": partial(self._session, "footprint"),
            "processes": partial(self._session, "processes"),
            "incidents": self._incidents,
            "incident": self._incident,
            "search": self._search,
            "memory": self._memory,
        }
        static = files(__package__) / "static"
        send = partial(Response, headers={"Cache-Control": "private, max-age=86400"})  # each run has its own address
        sent = {name: send((static / name).read_bytes(), media_type=kind) for name, kind in _FILES.items()}
        sent["style.css"] = send(pages.style(), media_type="text/css")
        return [
            *(Route(f"/{name}", response) for name, response in sent.items()),
            *(Route(f"/{name}", partial(self._respond, name, view)) for name, view in views.items()),
            Route("/changes", self._changes.wait),
            Route("/{other}", partial(self._respond, "", _missing)),
        ]

    def _respond(self, name: str, view: Callable[[QueryParams], _Page], request: Request) -> HTMLResponse:
        given, state = request.query_params, self._changes.state

        def here(**changed: object) -> str:
            return link(name or "./", **dict(given) | changed)

        def render(template: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
            common = {"given": given, "here": here, "state": state, "unmasked": _is_unmasked(given)}
            common |= {"pinned": {}, "wary": False}
            text = self._templates.get_template(f"{template}.html").render(common | values)
            return HTMLResponse(text, status, background=BackgroundTask(_free_memory))

        try:
            return render(*view(given))
        except Exception as error:
            is_tampered, problem = isinstance(error, Tampered), self._source.masking.masked(describe(error))
            status = 404 if isinstance(error, _BadAddress) else 400 if type(error) is SentinelError else 500
            return render(
                "error", {"page": None, "problem": problem, "tampered": is_tampered, "status": status}, status
            )

    def _shown(self, given: QueryParams, page: Shown) -> dict[str, Any]:
        """Masks a page's secrets, unless the reader asked to see them."""
        if _is_unmasked(given):
            return {"page": page}
        # After the page was asked for, so that what it quotes has been read too.
        wary = not self._source.masking.learn()
        return {"page": self._source.masking.masked(page, wary=wary), "wary": wary}

    def _home(self, given: QueryParams) -> _Page:
        page = self._source.ask(ask.HomePage())
        return "home", self._shown(given, page) | {"bars": _bars(page.days)}

    def _sessions(self, given: QueryParams) -> _Page:
        project, agent, trust, text = (given.get(name, "") for name in ("project", "agent", "trust", "text"))
        page = self._source.ask(ask.SessionsPage(_page(given), project, agent, trust, text.strip()))
        return "sessions", self._shown(given, page) | {"trusts": get_args(Trust)}

    def _session(self, part: Literal["conversation", "footprint", "processes"], given: QueryParams) -> _Page:
        spot = Spot(
            **{name: _number(given, name) for name in _NUMBERS},
            thread=given.get("thread"),
            call=given.get("call"),
            onward="onward" in given,
            whole="whole" in given,
        )
        page: SessionShown = self._source.ask(ask.SessionPage(given.get("id", "last"), part, spot))
        values = self._shown(given, page)
        page = values["page"]
        # A page that was chosen as the last, or by `last`, must stay the same page while it is read.
        pinned: dict[str, object] = {"id": page.id, "page": page.paging.page}
        values |= {"part": part, "pinned": pinned}
        if page.stretch:
            pinned["onward"] = 1 if spot.onward or page.stretch.end == page.stretch.records else None
            return "conversation", values | {"groups": conversation.arrange(page.stretch.passages)}
        accused = frozenset(each.call_number or 0 for each in page.moments if each.verdict == "misreported")
        return part, values | {"tree": tree.build(page.moments, (), accused)}

    def _incidents(self, given: QueryParams) -> _Page:
        page = self._source.ask(ask.IncidentsPage(_page(given)))
        return "incidents", self._shown(given, page)

    def _incident(self, given: QueryParams) -> _Page:
        if (number := _number(given, "id")) is None:
            raise _BadAddress("This address names no incident.")
        page = self._source.ask(ask.IncidentPage(number))
        values = self._shown(given, page)
        return "incident", values | {"drawing": drawing.draw(values["page"].moments, page.marked)}

    def _search(self, given: QueryParams) -> _Page:
        kinds, sessions = (tuple(filter(None, [given.get(name)])) for name in ("kind", "session"))
        query = ask.SearchPage(
            given.get("q", ""), _page(given), "regex" in given, Selection(kinds=kinds, sessions=sessions)
        )
        try:
            page, problem = self._source.ask(replace(query, hurried="all" not in given)), None
        except Tampered:
            raise
        except SentinelError as error:  # beside the form, where the text can be mended
            page, problem = self._source.ask(ask.SearchPage("")), str(error)
        shown = self._shown(given, replace(page, matches=()))
        masked = partial(self._source.masking.masked_matches, wary=shown.get("wary", False))
        matches = page.matches if _is_unmasked(given) else masked(page.matches)
        page = replace(shown["page"], matches=tuple(map(_narrowed, matches)))
        values = shown | {"page": page, "problem": problem, "number": query.page, "kinds": (*Says, "process")}
        return "search", values | {"pinned": {"all": 1}, "titles": {each.id: each.title for each in page.sessions}}

    def _memory(self, given: QueryParams) -> _Page:
        if self._source.bundle:
            raise _BadAddress("A bundle holds no memory files.")
        query = ask.MemoryPage(given.get("path") or None, _page(given))
        page = self._source.ask(query)
        return "memory", self._shown(given, page) | {"path": query.path, "number": query.page}


def link(view: str, /, **values: object) -> str:
    """Builds a link to a view. It is relative, so that no page holds the token."""
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")}, safe="/")
    return f"{view}?{query}" if query else view


def _link_of(event: Moment | Footstep) -> str:
    if isinstance(event, Moment) and event.finding is not None:
        return f"#finding-{event.finding}"
    return link("session", id=event.session, call=event.call) + "#found" if event.session else "#main"


def _narrowed(match: Match) -> Match:
    """Shortens a match's context. Call it after masking, since the cut may remove what identifies a secret."""
    before = f"…{match.before[-_EXCERPT:]}" if len(match.before) > _EXCERPT else match.before
    return replace(match, before=before, after=shorten(match.after, _EXCERPT))


def _missing(_: QueryParams) -> _Page:
    raise _BadAddress("There is no such page.")


def _is_unmasked(given: QueryParams) -> bool:
    return given.get("secrets") == "shown"


def _number(given: QueryParams, name: str) -> int | None:
    if (text := given.get(name)) is None:
        return None
    if (name, text) == ("page", "last"):
        return 0
    if not (text.isascii() and text.isdecimal() and len(text) < 16):
        raise _BadAddress(f"`{name}` in this address must be a number.")
    return int(text)


def _page(given: QueryParams) -> int:
    return _number(given, "page") or 1


def _ago(time: str | None) -> str:
    span = clock.now() - (clock.parse_time(time) or 0)
    if not time or not -clock.MINUTE < span < 30 * clock.DAY:
        return (time or "never")[:10]
    return "just now" if span < 2 * clock.MINUTE else f"{clock.duration(span)} ago"


def _folder(path: str | None) -> str:
    return path.rstrip("/").rpartition("/")[2] or path if path else "No project"


def _agent_title(name: str) -> str:
    return AGENTS[name].title if name in AGENTS else name


def _revealed(text: str) -> str:
    return "\n".join(revealed(line.expandtabs(4)) for line in text.split("\n"))


@dataclass(frozen=True)
class Bar:
    """The calls of one day, as a stacked bar."""

    label: str
    title: str
    calls: int
    alarms: int
    pieces: list[tuple[str, float, float]]  # the tone, and the top and the height in per cent


def _bars(days: Sequence[Day]) -> list[Bar]:
    most = max(sum(day.calls.values()) for day in days)
    return [_bar(day, most) for day in days]


def _bar(day: Day, most: int) -> Bar:
    top, pieces, calls = 100.0, [], sum(day.calls.values())
    for tone, verdicts in _TONES.items():
        if count := sum(day.calls.get(verdict, 0) for verdict in verdicts):
            top -= (height := max(count / most * (100 - 2 * _LEAST), _LEAST))
            pieces.append((tone, round(top, 1), round(height, 1)))
    facts = [f"{count:,} {verdict}" for verdict, count in day.calls.items()]
    facts += [counted(day.alarms, "finding")] if day.alarms else []
    when = date.fromisoformat(day.date)
    title = ", ".join([f"{day.date}: {counted(calls, 'call')}", *facts])
    return Bar(f"{when:%b} {when.day}", title, calls, day.alarms, pieces)


def _free_memory() -> None:
    """Frees memory after a page is sent, so that its garbage does not add to the next page's peak."""
    gc.collect()
    give_back_freed_memory()
