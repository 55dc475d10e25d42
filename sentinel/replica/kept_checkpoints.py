"""`verify` against a replica. It lists every report, and believes nothing that the host has noted down."""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from sentinel.api.requests import Verify
from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.replica import Kept, Name
from sentinel.model.views import VerifiedView
from sentinel.replica import destination
from sentinel.replica.host_prefix import Shelf
from sentinel.replica.uploader import unheld

_MOST_LOGS = 100


def verify(
    store: Store, request: Verify, settings: ReplicaSettings, ask: Callable[[Verify], VerifiedView]
) -> VerifiedView:
    """What is wrong with the store itself is told even if the replica cannot be reached."""
    try:
        shelf = destination.shelf_of(store, settings)
        kept = anchors_in(shelf, store)
    except SentinelError as error:
        if (found := ask(request)).state != "intact":
            return found
        if isinstance(error, Tampered):
            return VerifiedView(state="tampered", problem=str(error))
        raise SentinelError(
            f"{error} The store agrees with itself, but was not held against its replica. To do without: --no-replica"
        ) from None
    found = ask(replace(request, kept=kept))
    if not kept:
        warning = f"The replica has no checkpoint in {shelf}. If the store was sent under another name, give --host."
        return replace(found, warnings=(*found.warnings, warning))
    return replace(found, replica=str(shelf))


def anchors_in(shelf: Shelf, store: Store) -> tuple[Kept, ...]:
    """Of each log, the furthest checkpoint that the store holds, and the nearest and furthest that it does not."""
    names = sorted(shelf.names(), key=lambda name: name.point.size)
    odd = unheld(store, names)
    groups: defaultdict[tuple[bool, str], list[Name]] = defaultdict(list)
    for name in sorted(names, key=shelf.uploaded):
        groups[name.point in odd, name.point.log].append(name)
    held, disputed = [], []
    for (is_odd, _), group in groups.items():
        group.sort(key=lambda name: name.point.size)
        if not is_odd:
            held.append(shelf.first_valid(group[::-1]))
        elif nearest := shelf.first_valid(group):
            disputed += [nearest, shelf.first_valid(group[::-1])]
    # The oldest come first, so that a flood of later logs cannot crowd out the one that was replaced.
    chosen = [*disputed[: 2 * _MOST_LOGS], *held[-_MOST_LOGS:]]
    return tuple(dict.fromkeys(report.kept for report in chosen if report))
