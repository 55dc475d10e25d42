"""Answers a request to verify a store. verify/ decides; this hands it the comparison with the index."""

from functools import partial

from sentinel.api.requests import Verify
from sentinel.config.store import Store
from sentinel.index.comparison import Comparison
from sentinel.model.views import VerifiedView
from sentinel.verify.store import decide


def verify_store(store: Store, request: Verify) -> VerifiedView:
    """Verifies the store, or raises SentinelError if it cannot tell. It only reads, so it can run beside a daemon."""
    open_index = partial(Comparison, store.path, deep=request.deep)
    return decide(store, open_index, key=request.key, checkpoint=request.checkpoint, kept=request.kept)
