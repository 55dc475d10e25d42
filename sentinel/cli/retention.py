import click

from sentinel.api.requests import Expiring
from sentinel.cli import output
from sentinel.cli.options import Target, json_option, on_store
from sentinel.model.erasure import RetentionView
from sentinel.model.errors import SentinelError
from sentinel.model.text import byte_size, counted, short_id

_LISTED = 10


@click.command()
@json_option
@on_store
def retention(target: Target, as_json: bool) -> None:
    """Show the store's size, its quota, and what the settings would expire now.

    It removes nothing. Name a file with --config to try settings before they are in force.
    """
    if target.store.private and not target.place.config:
        raise SentinelError("Only root can read this service's settings. Try again with sudo.")
    settings = target.settings().retention
    found: RetentionView = next(target.read(Expiring(settings)))
    if as_json:
        output.print_json([found])
        return
    source = "" if settings.quota_mib else ", as the disk allows"
    output.say(f"{byte_size(found.bytes)} of {byte_size(found.quota_bytes)}{source}", lead="Store", indent=11)
    rules = [f"after {counted(settings.max_days, 'day')}"] if settings.max_days else []
    if settings.max_mib:
        rules.append(f"over {byte_size(settings.max_mib << 20)}, if {counted(settings.min_days, 'day')} old")
    output.say(f"Sessions expire {', or '.join(rules)}" if rules else "Off", lead="Retention", indent=11)
    if rules:
        output.say(f"{_some(found.expiring)}; {byte_size(found.expiring_bytes)} in all", lead="Due now", indent=11)
        output.say(f"{_some(found.spared)}: held, open or not yet replicated", lead="Spared", indent=11)
    if found.unkept_bytes:
        output.say(f"{byte_size(found.unkept_bytes)}, sealed by their hashes alone", lead="Not kept", indent=11)


def _some(sessions: tuple[str, ...]) -> str:
    names = ", ".join(map(short_id, sessions[:_LISTED])) + (", …" if len(sessions) > _LISTED else "")
    return counted(len(sessions), "session") + (f" ({names})" if sessions else "")
