import click

from sentinel.cli import output
from sentinel.cli.memory._items import check_place
from sentinel.cli.options import Target, json_option, on_store
from sentinel.cli.pipes import reader_may_leave
from sentinel.model.text import text_of


@click.command()
@click.option("--claim", default="", metavar="TEXT", help="The fact.")
@click.option("--source", default="", metavar="TEXT", help="The file, page, command or person that it comes from.")
@click.option("--source-date", default="", metavar="DATE", help="That source's date, as YYYY-MM-DD.")
@json_option
@on_store
def propose(target: Target, claim: str, source: str, source_date: str, as_json: bool) -> int:
    """Hold an entry for a person's review.

    Exits 0 if it is held, 1 if it is refused, and 3 if it could not run.
    """
    from sentinel.api.memory import submissions

    check_place(target)
    receipt = submissions.propose(target.store, target.settings, *map(text_of, (claim, source, source_date)))
    with reader_may_leave():
        if as_json:
            output.print_json([receipt])
        if receipt.reason:
            output.note(f"sentinel: Refused. {receipt.reason}")
        elif not as_json:
            output.say(submissions.describe_receipt(receipt))
    return 1 if receipt.reason else 0
