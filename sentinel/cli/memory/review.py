"""`memory propose`, `list`, `review`, `approve` and `reject`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sentinel.api.requests import Queue
from sentinel.cli import output
from sentinel.cli.columns import Whole
from sentinel.cli.memory.printing import origin, print_diff
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.output import reader_may_leave
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import Item
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, revealed, short_id, shorten, text_of

if TYPE_CHECKING:
    from sentinel.api.memory.reviewer import Reviewer
    from sentinel.memory.review.queue import Amendment

_SHOWN_LINES = 200
_INDENT = 12


@click.command()
@click.option("--claim", default="", metavar="TEXT", help="The fact.")
@click.option("--source", default="", metavar="TEXT", help="The file, page, command or person that it comes from.")
@click.option("--source-date", default="", metavar="DATE", help="That source's date, as YYYY-MM-DD.")
@json_option
@on_store
def propose(target: Target, claim: str, source: str, source_date: str, as_json: bool) -> int:
    """Hold an entry for a person's review. It belongs to the project that you are in.

    Exits 0 if it is held, 1 if it is refused, and 3 if it could not run.
    """
    from sentinel.api.memory import submissions

    target.check_place()
    parts = map(text_of, (claim, source, source_date))
    receipt = submissions.propose(target.store, target.settings, Path.cwd(), *parts)
    with reader_may_leave():
        if as_json:
            output.print_json([receipt])
        if receipt.reason:
            output.note(f"sentinel: Refused. {receipt.reason}")
        elif not as_json:
            output.say(submissions.describe_receipt(receipt))
    return 1 if receipt.reason else 0


@click.command("list")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Also what has been decided.")
@json_option
@on_store
def list_items(target: Target, ids: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """List what waits for review, or show some items in full."""
    ids = tuple(map(text_of, ids))
    items: list[Item] = list(target.read(Queue(everything, ids)))
    if missing := set(ids) - {item.id for item in items}:
        raise SentinelError(f"There is no item {shorten(min(missing), 40)}. See: sentinel memory list --all")
    if as_json:
        output.print_json(items)
    elif ids:
        for item in items:
            _print_item(item, whole=True)
    elif items:
        output.table(("ID", "KIND", "STATE", "TIME", "SESSION", "WHAT"), map(_item_row, items), optional=["TIME"])
    else:
        output.say("Nothing has been proposed or changed." if everything else "Nothing waits for review.")


def _item_row(item: Item) -> tuple[str, ...]:
    session = (short_id(item.sessions[0]) if item.sessions else "-") + ("!" if item.findings else "")
    what = item.path or item.text.partition("\n")[0]
    return Whole(item.id), item.kind, item.state, output.moment(item.time), Whole(session), revealed(what)


@click.command()
@passphrase_option
@on_store
def review(target: Target, passphrase_file: Path | None) -> None:
    """Go through what waits for review. The passphrase is asked for only once.

    An entry is approved for its project, approved globally for all projects, edited or rejected. What an agent wrote
    straight into its memory is kept or reverted.
    """
    from sentinel.api import operator_key
    from sentinel.api.memory.reviewer import Reviewer

    operator_key.check_rights(target.store)
    items: list[Item] = list(target.read(Queue()))
    if not items:
        output.say("Nothing waits for review.")
        return
    reviewer = Reviewer(target.store, target.read, target.settings(), asker(passphrase_file))
    output.say(f"{counted(len(items), 'item')} to review.")
    _name_the_vault(reviewer, items)
    reviewer.signer  # noqa: B018 (a wrong passphrase ends the review before any reason has been typed)
    for item in items:
        print()
        _print_item(item)
        if not _go_through(reviewer, item):
            break
    left = sum(1 for _ in target.read(Queue()))
    output.say(f"{counted(left, 'item')} still to review." if left else "Nothing waits for review.")


def _name_the_vault(reviewer: "Reviewer", items: list[Item]) -> None:
    """Names the vault before anything is signed, since an agent could have added that vault."""
    if any(item.kind == "entry" for item in items):
        output.say(f"Approved entries are written to the vault {revealed(text_of(str(reviewer.vault().folder)))}.")


def _go_through(reviewer: "Reviewer", item: Item) -> bool:
    """Asks until the item is decided or skipped. Returns False if the person quits."""
    from sentinel.memory.review.queue import Amendment

    yes, no = ("keep", "revert") if item.kind == "change" else ("approve", "reject")
    more: tuple[str, ...] = ()
    if item.kind == "entry":
        more = ("global", "edit") if item.project else ("edit",)
    claim = None
    while (choice := _choose((yes, *more, no, "skip", "quit"))) not in ("skip", "quit"):
        if choice == "edit":
            claim = text_of(_ask("Type the claim as it should read: ") or "") or claim
            output.say(revealed(claim or item.text), lead="  Claim", indent=_INDENT)
            continue
        why = _ask("Why did it matter? ") if choice != no and item.kind == "entry" else ""
        if why is None:
            break
        try:
            output.say(reviewer.decide(item, choice != no, text_of(why), Amendment(claim, choice == "global"))[1])
            break
        except SentinelError as error:
            output.note(str(error))
    return choice != "quit"


def _choose(words: tuple[str, ...]) -> str:
    """Asks for one of the words. There is no default, so that holding down Enter decides nothing."""
    while (answer := _ask(", ".join(f"[{word[0]}]{word[1:]}" for word in words) + "? ")) is not None:
        if answer and (chosen := [word for word in words if word.startswith(answer.lower())]):
            return chosen[0]
    return "quit"


def _ask(prompt: str) -> str | None:
    """Returns the typed line, or None at the end of the input."""
    print(prompt, end="", flush=True)
    line = sys.stdin.buffer.readline()
    if not (line and sys.stdin.isatty()):
        print()
    return line.decode(sys.stdin.encoding, "replace").strip() if line else None


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--why", default="", metavar="TEXT", help="One sentence on why it mattered. An entry needs it.")
@click.option("--claim", metavar="TEXT", help="Approve an entry in these words instead of its own.")
@click.option("--all-projects", is_flag=True, help="Serve an entry everywhere, and not only where it was proposed.")
@passphrase_option
@json_option
@on_store
def approve(
    target: Target,
    ids: tuple[str, ...],
    why: str,
    claim: str | None,
    all_projects: bool,
    passphrase_file: Path | None,
    as_json: bool,
) -> None:
    """Approve an entry or a skill, or keep an agent's change."""
    from sentinel.memory.review.queue import Amendment

    _decide(target, ids, True, why, passphrase_file, as_json, Amendment(claim and text_of(claim), all_projects))


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("--why", default="", metavar="TEXT", help="The reason. It is sealed with the decision.")
@passphrase_option
@json_option
@on_store
def reject(target: Target, ids: tuple[str, ...], why: str, passphrase_file: Path | None, as_json: bool) -> None:
    """Reject or withdraw an entry, retire a skill, or revert an agent's change."""
    _decide(target, ids, False, why, passphrase_file, as_json)


def _print_item(item: Item, *, whole: bool = False) -> None:
    print(f"{item.id}  {item.kind.upper()}  {item.state}  {output.moment(item.time)}")
    fields = {"Claim": item.claim, "Source": item.source, "Dated": item.source_date, "File": item.path}
    if item.kind == "entry":
        fields |= {"Proposed": item.proposed, "Project": item.project.root if item.project else "all projects"}
        fields["Remote"] = item.project.remote if item.project else None  # its other clones get the entry too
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
    if revealed(written) != written and (hidden := sum(revealed(each) != each for each in written)):
        output.say(
            f"It holds {counted(hidden, 'invisible character')}, shown as escapes.", lead="  Caution", indent=_INDENT
        )
    if not item.before_known:
        output.say("Sentinel first saw the file after this change, so all of it is shown.", indent=_INDENT)
    if item.kind != "entry" and (more := print_diff(item.text, None if whole else _SHOWN_LINES)):
        output.say(f"{counted(more, 'more line')}: sentinel memory list {item.id}", lead="  Not shown", indent=_INDENT)


def _decide(
    target: Target,
    ids: tuple[str, ...],
    accept: bool,
    why: str,
    passphrase_file: Path | None,
    as_json: bool,
    changes: "Amendment | None" = None,
) -> None:
    from sentinel.api.memory.reviewer import Reviewer
    from sentinel.memory.review.queue import action_for

    reviewer = Reviewer(target.store, target.read, target.settings(), asker(passphrase_file))
    items = reviewer.items(tuple(map(text_of, ids)))
    if accept and sum(item.kind == "entry" for item in items) > 1:
        raise click.UsageError("Each entry needs a reason of its own, so approve one at a time.")
    for item in items:
        if changes or (item.kind, item.state, accept) != ("entry", "approved", True):
            action_for(item, accept, text_of(why), "", changes)  # so that nothing is signed unless all can be
    if accept and not as_json:
        _name_the_vault(reviewer, items)
    # A later change lies on top of an earlier one, and has to be undone first.
    for item in items if accept else sorted(items, key=lambda item: -(item.after or 0)):
        if not as_json:
            _print_item(item)
            sys.stdout.flush()
        decided, done = reviewer.decide(item, accept, text_of(why), changes)
        if as_json:
            output.print_json([decided])
        else:
            output.say(done)
