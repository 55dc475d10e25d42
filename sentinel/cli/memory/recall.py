from pathlib import Path

import click

from sentinel.cli import output
from sentinel.cli.memory._items import check_place
from sentinel.cli.options import Target, json_option, on_store
from sentinel.model.text import printable, text_of


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@json_option
@on_store
def recall(target: Target, words: tuple[str, ...], as_json: bool) -> None:
    """Print the approved memory that bears on TEXT, or with none, the latest."""
    from sentinel.api.memory import delivery

    check_place(target)
    found = delivery.recall(target.store, target.settings(), text_of(" ".join(words)), Path.cwd(), "cli")
    if as_json:
        output.print_json(found)
    elif found:
        print("\n\n".join("\n".join(map(printable, each.text.expandtabs(4).split("\n"))) for each in found))
    else:
        output.note(delivery.NOTHING)
