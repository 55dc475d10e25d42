import click

from sentinel.api.requests import Queue
from sentinel.cli import output
from sentinel.cli.memory._items import print_item, revealed
from sentinel.cli.options import Target, json_option, on_store
from sentinel.memory.records import Item
from sentinel.model.errors import SentinelError
from sentinel.model.text import short_id, shorten, text_of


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
            print_item(item, whole=True)
    elif items:
        output.table(("ID", "KIND", "STATE", "TIME", "SESSION", "WHAT"), map(_row, items))
    else:
        output.say("Nothing has been proposed or changed." if everything else "Nothing waits for review.")


def _row(item: Item) -> tuple[str, ...]:
    session = (short_id(item.sessions[0]) if item.sessions else "-") + "!" * bool(item.findings)
    what = item.path or item.text.partition("\n")[0]
    return item.id, item.kind, item.state, output.moment(item.time), session, revealed(what)
