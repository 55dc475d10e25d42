import click

from sentinel.cli import output
from sentinel.cli.main import FAILED
from sentinel.cli.options import Target, on_store
from sentinel.config import Settings
from sentinel.service.requests import Findings


@click.command()
@click.option(
    "--via",
    "ways",
    type=click.Choice(["journal", "desktop", "urls", "stderr"]),
    multiple=True,
    help="Default: desktop and urls.",
)
@on_store
def notify(target: Target, ways: tuple[str, ...]) -> int:
    """Send the alerts that are waiting. The daemon runs this by itself."""
    from sentinel.service.alerts import channels, courier, progress

    ways = ways or ("desktop", "urls")
    # The isolated level's settings hold tokens, and are closed to the user whose desktop it is.
    settings = Settings() if target.store.private and ways == ("desktop",) else target.settings()
    wanted = channels.channels(ways, settings.alerts)
    folder = progress.folder_for(target.store, ways)
    problems = courier.deliver(lambda: list(target.read(Findings(alerts=True))), wanted, folder, prune="urls" in ways)
    for problem in problems:
        output.note(f"sentinel: {problem}")
    return FAILED if problems else 0
