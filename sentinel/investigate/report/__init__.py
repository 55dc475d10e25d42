"""The report: one HTML file that needs nothing else. Its policy lets its own style and script run, and nothing more."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

import msgspec
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from sentinel import __version__
from sentinel.investigate.records import Dossier, Happening, Moment
from sentinel.investigate.report import drawing, tree
from sentinel.investigate.report.conclusion import Conclusion, limits
from sentinel.investigate.wording import fate_in_words, next_steps, remarks_on, state_of
from sentinel.model.calls import ACCUSED
from sentinel.model.clock import readable
from sentinel.model.text import counted, printable_lines, short_id, shorten
from sentinel.model.views import Selection, VerifiedView
from sentinel.redaction.redactor import Redactor, remark


def render(
    dossier: Dossier,
    conclusion: Conclusion,
    verified: VerifiedView,
    selection: Selection,
    redactor: Redactor | None,
    now: int,
) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_visible, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"when": _when, "counted": counted, "short": short_id}
    environment.filters |= {"number": "{:,}".format, "without_advice": _without_advice}
    style, script = _own("page.css"), _own("page.js")
    events = msgspec.json.encode([_event(moment, dossier.marked) for moment in dossier.moments]).decode()
    return environment.from_string(_own("page.html")).render(
        d=dossier,
        conclusion=conclusion,
        limits=limits(dossier, selection),
        verified=verified,
        redacted=redactor is not None,
        redaction=remark(redactor),
        drawing=drawing.draw(dossier.moments, dossier.marked),
        tree=tree.build(dossier),
        next_steps=next_steps,
        remarks_on=remarks_on,
        fate_in_words=fate_in_words,
        made=readable(now),
        version=__version__,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:;"
        " base-uri 'none'; form-action 'none'",
        events=Markup(events.replace("<", "\\u003c")),
    )


def _event(moment: Moment, marked: frozenset[int]) -> tuple[str | int, ...]:
    """As page.js reads it: time, kind, state, text, detail, session, depth, and whether it is flagged."""
    state, text, detail = state_of(moment), moment.text, ""
    if moment.kind is Happening.CALL:
        accused = moment.verdict in ACCUSED
        detail = f"{moment.tool} {moment.call}" + (f": {moment.reason}" if accused else "")
    elif moment.kind is Happening.PROCESS:
        detail = f"pid {moment.pid}" + (", the agent's own work" if moment.own else "")
        text = shorten(text, 100) if moment.own else text
    elif moment.kind is Happening.FINDING:
        detail = f"{moment.finding_kind}, finding {moment.finding}"
        text = _without_advice(text)
    flagged = moment.call_number in marked or moment.kind is Happening.FILE
    flagged = flagged or state in ("warning", "critical", "unrecorded")
    shown = map(printable_lines, (text, detail, short_id(moment.session or "")))
    return moment.time, moment.kind, state, *shown, min(moment.depth or 0, 6), int(flagged)


def _visible(value: object) -> object:
    """No character of a transcript may reorder or hide the text around it."""
    return printable_lines(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _without_advice(summary: str) -> str:
    """Drops a summary's "See: sentinel …". A report's reader may have no Sentinel, and gets the next steps anyway."""
    return re.sub(r" See: sentinel [^`]*$", "", summary)


def _when(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]} UTC" if time else "no time"


def _own(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
