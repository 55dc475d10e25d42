import click

from sentinel.cli import output
from sentinel.cli.main import FAILED
from sentinel.cli.options import Target, on_store
from sentinel.config import AlertSettings, LeastSeverities
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.system import service_commands


@click.command()
@click.option(
    "--via",
    "ways",
    type=click.Choice(["journal", "desktop", "urls", "stderr"]),
    multiple=True,
    help="Default: desktop and urls; at the isolated level, desktop.",
)
@click.option("--down", is_flag=True, hidden=True)  # for sentinel-down.service
@on_store
def notify(target: Target, ways: tuple[str, ...], down: bool) -> int:
    """Send the alerts that are waiting. The daemon does this by itself."""
    from sentinel.api.alerts import comes_back, send_waiting

    store, service = target.store, target.installation
    if down and comes_back(store):
        return 0
    isolated = store.isolated_for is not None
    ways = ways or (("desktop",) if isolated else ("desktop", "urls"))
    if store.isolated_for is not None and not target.place.service and not (store.private and ways == ("desktop",)):
        raise SentinelError(
            "At the isolated level only the service sends these, under its own account. To have it try now:"
            f" {service_commands.restart_part(store.isolated_for, 'alerts')}"
        )
    # The isolated level's settings hold tokens, and are closed to the user whose desktop it is.
    if service and isolated and ways == ("desktop",):
        least = LeastSeverities(desktop=Severity(service.desktop_severity))
        settings = AlertSettings(desktop=service.desktop, least_severity=least)
    else:
        try:
            settings = target.settings().alerts
        except SentinelError:
            if not down:
                raise
            settings, ways = AlertSettings(), ("journal", "desktop")  # the settings may be why it is down
    problems = send_waiting(store, ways, settings, target.place.home, down=down)
    for problem in problems:
        output.note(f"sentinel: {problem}")
    return FAILED if problems else 0
