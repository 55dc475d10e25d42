"""`sentinel retention`: what the store takes, and what some settings would do to it."""

import sqlite3

from sentinel.config import RetentionSettings
from sentinel.config.store import Store
from sentinel.erasure import retention
from sentinel.erasure.quota import Quota
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.erasure import Reason, RetentionView
from sentinel.replica.erased_copies import unsent_from


def outlook(store: Store, ledger: Reader, index: sqlite3.Connection, settings: RetentionSettings) -> RetentionView:
    quota, expiry = Quota(store.path, ledger, settings.quota_mib), retention.Expiry()
    if settings.expires:
        expiry = retention.expired(store.path, ledger, index, settings, clock.now(), unsent_from(store))
    return RetentionView(
        bytes=quota.used,
        quota_bytes=quota.limit,
        unkept_bytes=sum(ledger.erasures.sizes(Reason.QUOTA).values()),
        expiring=tuple(expiry.sessions),
        expiring_bytes=expiry.stored,
        spared=tuple(expiry.spared),
    )
