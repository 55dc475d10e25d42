"""Shows the queue's items. A person signs what they see, so nothing in an agent's text may stay hidden."""

import re
import sys
from pathlib import Path

import click

from sentinel.api.requests import Identify
from sentinel.cli import output
from sentinel.cli.options import Target
from sentinel.cli.passphrase import asker
from sentinel.memory.records import Item
from sentinel.model.text import counted, printable, short_id, text_of

# Python calls these printable, and a terminal shows nothing: variation selectors, fillers and blanks.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_SHOWN_LINES = 200
_INDENT = 12


def check_place(target: Target) -> None:
    """Refuses a --home or a --config that does not fit, as reading the store would."""
    if target.place.home or target.place.config:
        next(target.read(Identify()))


def revealed(text: str) -> str:
    return _BLANK.sub(lambda match: match[0].encode("unicode_escape").decode(), printable(text))


def origin(agent: str | None, sessions: tuple[str, ...], inferred: bool) -> str:
    named = f"{'probably ' * inferred}{agent}" if agent else "no session that Sentinel can name"
    return named + (f", session {' or '.join(map(short_id, sessions))}" if sessions else "")


def print_diff(text: str, limit: int | None = None) -> int:
    """Returns how many lines were left out."""
    lines = text.split("\n") if text else []
    for line in lines[:limit]:
        print("    " + output.styled(revealed(line.replace("\t", "    ")), {"+": "green", "-": "red"}.get(line[:1])))
    return len(lines[limit:]) if limit else 0


def print_item(item: Item, *, whole: bool = False) -> None:
    print(f"{item.id}  {item.kind.upper()}  {item.state}  {output.moment(item.time)}")
    fields = {"Claim": item.claim, "Source": item.source, "Dated": item.source_date, "File": item.path}
    fields |= {"From": origin(item.agent, item.sessions, item.inferred), "Why": item.why, "Decided": item.by}
    if item.kind == "skill":
        fields["From"] = f"sessions {', '.join(map(short_id, item.sessions))}"
    for label, text in fields.items():
        if text:
            output.say(revealed(text), lead=f"  {label}", indent=_INDENT)
    for note in item.notes:
        output.say(revealed(note), lead="  Note", indent=_INDENT)
    for each in item.findings:
        output.say(
            f"{each.id} {each.kind}: {each.summary}", lead=f"  {output.coloured(each.severity.upper())}", indent=_INDENT
        )
    written = (item.text + (item.source or "") + (item.path or "")).replace("\n", "").replace("\t", "")
    if hidden := sum(revealed(each) != each for each in written) if revealed(written) != written else 0:
        output.say(
            f"It holds {counted(hidden, 'invisible character')}, shown as escapes.", lead="  Caution", indent=_INDENT
        )
    if not item.before_known:
        output.say("Sentinel first saw the file after this change, so all of it is shown.", indent=_INDENT)
    if item.kind != "entry" and (more := print_diff(item.text, None if whole else _SHOWN_LINES)):
        output.say(f"{counted(more, 'more line')}: sentinel memory list {item.id}", lead="  Not shown", indent=_INDENT)


def decide(
    target: Target, ids: tuple[str, ...], accept: bool, why: str, passphrase_file: Path | None, as_json: bool
) -> None:
    from sentinel.api.memory.reviewer import Reviewer
    from sentinel.memory.review.queue import action_for

    reviewer = Reviewer(target.store, target.read, target.settings(), asker(passphrase_file))
    items = reviewer.items(tuple(map(text_of, ids)))
    if accept and sum(item.kind == "entry" for item in items) > 1:
        raise click.UsageError("Each entry needs a reason of its own, so approve one at a time.")
    for item in items:
        if (item.kind, item.state, accept) != ("entry", "approved", True):
            action_for(item, accept, text_of(why), "")  # so that nothing is signed unless all can be
    # A later change lies on top of an earlier one, and has to be undone first.
    for item in items if accept else sorted(items, key=lambda item: -(item.after or 0)):
        if not as_json:
            print_item(item)
            sys.stdout.flush()
        decided, done = reviewer.decide(item, accept, text_of(why))
        if as_json:
            output.print_json([decided])
        else:
            output.say(done)
