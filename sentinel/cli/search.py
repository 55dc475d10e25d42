import re
from itertools import islice

import click

from sentinel.api.requests import Search
from sentinel.cli import output
from sentinel.cli.columns import cut, width_of
from sentinel.cli.filters import filtered
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.paging import paged
from sentinel.investigate.records import Match
from sentinel.model.calls import Says
from sentinel.model.text import printable, text_of
from sentinel.model.views import Selection


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option(
    "--limit", type=click.IntRange(0, 10**9), metavar="N", help="0 for all. Default: 100 on a terminal, else all."
)
@click.option("--exhaustive", is_flag=True, help="Read every file, instead of using the word index.")
@click.option("--regex", "-E", is_flag=True, help="TEXT is a regular expression, in RE2's syntax.")
@filtered(f"{', '.join(Says)}, or process for the host's command lines.", (*Says, "process"))
@json_option
@paged
@on_store
def search(
    target: Target,
    words: tuple[str, ...],
    selection: Selection,
    limit: int | None,
    exhaustive: bool,
    regex: bool,
    as_json: bool,
) -> None:
    """Find text in all that was sealed, deleted records too, and in the command lines that the host saw.

    TEXT is literal, and may be part of a word or a phrase, in any language. Case is ignored. The latest files come
    first.
    """
    if limit is None:
        limit = 100 if output.width() and not as_json else 0
    most = limit or None
    query = Search(
        selection=selection, text=text_of(" ".join(words)), limit=most and most + 1, exhaustive=exhaustive, regex=regex
    )
    found = target.read(query)
    if as_json:
        output.print_json(islice(found, most))
    else:
        heading = None
        for match in islice(found, most):
            if (own := _heading(match)) != heading:
                print(f"\n{own}" if heading else own)
            heading = own
            _print(match)
        if not heading:
            output.say("No match.")
    if next(found, None):
        (output.note if as_json else output.say)(f"There are more than these {most:,}. For all, add: --limit 0")


def _heading(match: Match) -> str:
    room, path = output.width(), printable(match.path or "on the host")
    session = f"Session {output.session(match.session) if room else match.session}  " if match.session else ""
    owner = printable(f"{session}{match.agent}")
    path = cut(path, max(room - width_of(owner) - 2, 10), in_middle=True) if room else path
    return f"{output.styled(owner, bold=True)}  {path}"


def _print(match: Match) -> None:
    parts = (match.before, re.sub(r"\s{80,}", " … ", match.match), match.after)
    before, hit, after = (printable(each.replace("\n", " ")) for each in parts)
    if room := output.width():
        hit = cut(hit, max(room - 10, 10), in_middle=True)
        left = max(room - 6 - width_of(hit), 4)
        before = cut(before[::-1], max(left // 2, left - width_of(after)))[::-1]
        after = cut(after, max(left - width_of(before), 1))
    fate = f"  [{output.styled(match.fate, 'red', bold=True)}]" if match.fate else ""
    place = f"line {match.line:,}" if match.pid is None else f"pid {match.pid}"
    print(f"  {output.styled(f'{output.moment(match.time)}  {place}', dim=True)}  {match.kind}{fate}")
    print(f"      {before}{output.styled(hit, 'yellow', bold=True)}{after}")
