"""`sentinel retention`: what the store takes, and what some settings would do to it."""

import sqlite3

from sentinel.config.retention import RetentionSettings
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.erasure import Reason, RetentionView
from sentinel.service.erasure import retention
from sentinel.service.erasure.quota import Quota
from sentinel.service.replica.remains import unsent_from
from sentinel.service.store import Store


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
