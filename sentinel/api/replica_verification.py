"""`verify` with a replica: fetches its checkpoints, and has the store compared with them."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sentinel.api.requests import Verify
from sentinel.api.uploader import unheld
from sentinel.config.replica import ReplicaSettings
from sentinel.config.store import Store
from sentinel.model.errors import SentinelError
from sentinel.model.views import VerifiedView
from sentinel.replica import destination


def verify_with_replica(
    store: Store, request: Verify, settings: ReplicaSettings, ask: Callable[[Verify], VerifiedView]
) -> VerifiedView:
    """Verifies the store against its replica. The store's own faults are reported even if the replica is down."""
    try:
        prefix = destination.prefix_of(store, settings)
        kept = prefix.anchors(partial(unheld, store))
    except SentinelError as error:
        if (found := ask(request)).state != "intact":
            return found
        raise SentinelError(
            f"{error} The store agrees with itself, but was not held against its replica. To do without: --no-replica"
        ) from None
    found = ask(replace(request, kept=kept))
    if not kept:
        warning = f"The replica has no checkpoint in {prefix}. If the store was sent under another name, give --host."
        return replace(found, warnings=(*found.warnings, warning))
    return replace(found, replica=str(prefix))
