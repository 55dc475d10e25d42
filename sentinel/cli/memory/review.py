import sys
from pathlib import Path

import click

from sentinel.api.requests import Queue
from sentinel.cli import output
from sentinel.cli.memory._items import print_item
from sentinel.cli.options import Target, on_store
from sentinel.cli.passphrase import asker, passphrase_option
from sentinel.memory.records import Item
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, text_of


@click.command()
@passphrase_option
@on_store
def review(target: Target, passphrase_file: Path | None) -> None:
    """Go through what waits for review, on one unlock.

    Proposed entries are approved or rejected. What an agent wrote straight into its memory is kept or reverted.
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
    reviewer.signer  # noqa: B018 (a wrong passphrase ends the review before any reason has been typed)
    for item in items:
        print()
        print_item(item)
        yes, no = ("keep", "revert") if item.kind == "change" else ("approve", "reject")
        while (choice := _choose((yes, no, "skip", "quit"))) in (yes, no):
            why = _ask("Why did it matter? ") if choice == yes and item.kind == "entry" else ""
            if why is None:
                break
            try:
                output.say(reviewer.decide(item, choice == yes, text_of(why))[1])
                break
            except SentinelError as error:
                output.note(str(error))
        if choice == "quit":
            break
    left = sum(1 for _ in target.read(Queue()))
    output.say(f"{counted(left, 'item')} still to review." if left else "Nothing waits for review.")


def _choose(words: tuple[str, ...]) -> str:
    """There is no default, so that holding down Enter decides nothing."""
    while (answer := _ask(", ".join(f"[{word[0]}]{word[1:]}" for word in words) + "? ")) is not None:
        if answer and (chosen := [word for word in words if word.startswith(answer.lower())]):
            return chosen[0]
    return "quit"


def _ask(prompt: str) -> str | None:
    """None at the end of the input."""
    print(prompt, end="", flush=True)
    line = sys.stdin.buffer.readline()
    if not (line and sys.stdin.isatty()):
        print()
    return line.decode(sys.stdin.encoding, "replace").strip() if line else None
