"""The report: one HTML file that needs nothing else. Its policy lets its own style and script run, and nothing more."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files

import msgspec
from markupsafe import Markup

from sentinel import __version__
from sentinel.investigate import pages
from sentinel.investigate.pages import drawing, tree
from sentinel.investigate.records import Dossier, Happening, Moment
from sentinel.investigate.report.conclusion import Conclusion, limits
from sentinel.investigate.wording import state_of
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.calls import ACCUSED
from sentinel.model.clock import readable
from sentinel.model.text import printable_lines, short_id, shorten
from sentinel.model.views import Selection, VerifiedView
from sentinel.redaction.redactor import Redactor, remark
from sentinel.system.spill import Spool


def render(
    dossier: Dossier,
    moments: Spool[Moment],
    conclusion: Conclusion,
    verified: VerifiedView | VerifiedBundle,
    selection: Selection,
    redactor: Redactor | None,
    now: int,
) -> Iterator[str]:
    style, script = pages.style(), files(__name__).joinpath("page.js").read_text("utf-8")
    events = (msgspec.json.encode(_event(moment, dossier.marked)).decode() for moment in moments)
    return (
        pages.environment(__name__)
        .get_template("page.html")
        .generate(
            d=dossier,
            conclusion=conclusion,
            limits=limits(dossier, selection),
            verified=verified,
            redacted=redactor is not None,
            redaction=remark(redactor),
            drawing=drawing.draw(moments, dossier.marked),
            tree=tree.build(moments, dossier.findings, dossier.marked),
            link_of=_link_of,
            made=readable(now),
            version=__version__,
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:;"
            " base-uri 'none'; form-action 'none'",
            events=(Markup(each.replace("<", "\\u003c")) for each in events),
            event_count=len(moments),
        )
    )


def _event(moment: Moment, marked: frozenset[int]) -> tuple[str | int, ...]:
    """Encodes a moment for page.js: time, kind, state, text, detail, session, depth, and whether it is flagged."""
    state, text, detail = state_of(moment), moment.text, ""
    if moment.kind is Happening.CALL:
        accused = moment.verdict in ACCUSED
        detail = f"{moment.tool} {moment.call}" + (f": {moment.reason}" if accused else "")
    elif moment.kind is Happening.PROCESS:
        detail = f"pid {moment.pid}" + (", the agent's own work" if moment.own else "")
        text = shorten(text, 100) if moment.own else text
    elif moment.kind is Happening.FINDING:
        detail = f"{moment.finding_kind}, finding {moment.finding}"
        text = pages.without_advice(text)
    flagged = moment.call_number in marked or moment.kind is Happening.FILE
    flagged = flagged or state in ("warning", "critical", "unrecorded")
    shown = map(printable_lines, (text, detail, short_id(moment.session or "")))
    return moment.time, moment.kind, state, *shown, min(moment.depth or 0, 6), int(flagged)


def _link_of(moment: Moment) -> str:
    return "#events" if moment.finding is None else f"#finding-{moment.finding}"


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
