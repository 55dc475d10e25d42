"""The scan before and after `restore --in-place`, by which the restored file is known whatever comes next."""

import os
from contextlib import closing, suppress

from sentinel.api import client
from sentinel.daemon.scan import scan
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.model.errors import SentinelError
from sentinel.scope.plan import Options


def seal_home(options: Options) -> None:
    store = options.store
    # Without the scan the files are put back all the same, which matters more.
    with suppress(SentinelError, OSError):
        if client.probe(store) is None:
            if store.ledger.stat().st_uid != os.geteuid():
                return
            with closing(Reader.open(store.path)) as ledger:
                started = earlier_runs.last_start(ledger)
            if not started or (started.excluded and not options.settings.excluded_projects):
                return  # its scans have other settings, and this one would seal what they leave out
        scan(options)
