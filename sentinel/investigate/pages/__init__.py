"""What the report and the viewer share: the style, the parts of a page, and how text gets into one."""

import re
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sentinel.investigate.wording import fate_in_words, next_steps, remarks_on
from sentinel.model.text import counted, printable_lines, short_id


def environment(package: str, folder: str = "") -> Environment:
    """Returns the Jinja environment for a package's templates, which may use `frame.html` and `parts.html`."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package, folder), PackageLoader(__name__, "")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= {"when": _when, "counted": counted, "short": short_id}
    made.filters |= {"number": "{:,}".format, "without_advice": without_advice}
    made.globals |= {"next_steps": next_steps, "remarks_on": remarks_on, "fate_in_words": fate_in_words}
    return made


def style() -> str:
    return files(__name__).joinpath("style.css").read_text("utf-8")


def without_advice(summary: str) -> str:
    """Drops a summary's "See: sentinel …". A page's reader may have no Sentinel, and gets the next steps anyway."""
    return re.sub(r" See: sentinel [^`]*$", "", summary)


def _visible(value: object) -> object:
    """Escapes control characters, so that a transcript cannot reorder or hide the text around it."""
    return printable_lines(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _when(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]} UTC" if time else "no time"
