"""`verify`: the ledger against itself, against a key and a checkpoint kept elsewhere, and the index against it."""

from contextlib import ExitStack, closing

from sentinel.api.requests import Verify
from sentinel.config.store import Store
from sentinel.index import database, listing, schema
from sentinel.index.comparison import Check
from sentinel.ledger.database import read_only
from sentinel.ledger.note import Malformed, NotSigned, Verifier
from sentinel.ledger.reader import Reader
from sentinel.model.clock import rfc3339
from sentinel.model.errors import SentinelError, Tampered
from sentinel.model.views import VerifiedView
from sentinel.system.heap import keep_freed_memory
from sentinel.verify import anchors
from sentinel.verify.erasures import erasures
from sentinel.verify.given_key import parse_key
from sentinel.verify.ledger import check_anchor, check_key, verify


def verify_store(store: Store, request: Verify) -> VerifiedView:
    key = None if request.key is None else parse_key(request.key)
    keep_freed_memory()
    try:
        return _verify(store, request, key)
    except Tampered as error:
        return VerifiedView(state="tampered", problem=str(error))


def _verify(store: Store, request: Verify, key: Verifier | None) -> VerifiedView:
    with ExitStack() as cleanup:
        ledger = cleanup.enter_context(closing(Reader.open(store.path)))
        fit, index = database.fit(store.path, ledger), None
        if fit is database.Fit.DAMAGED:
            index_problem = f"The index is damaged. {schema.ADVICE}"
        elif fit is database.Fit.FOREIGN:
            index_problem = database.FOREIGN
        else:
            index_problem = None
        if fit in (database.Fit.BEHIND, database.Fit.CURRENT):
            # Its snapshot is taken first, so that the ledger's holds all that it describes.
            index = cleanup.enter_context(closing(read_only(store.path / schema.FILE_NAME)))
            index.execute("BEGIN")
            index.execute("SELECT upto FROM progress").fetchall()
        kept = anchors.kept(store.path, store.unit)
        cleanup.enter_context(ledger.snapshot())
        check = cleanup.enter_context(closing(Check(index, ledger))) if index else None
        verified = verify(ledger, check.derive if check and request.deep else None)
        if key:
            check_key(verified, key)
        try:
            anchored = 0 if request.checkpoint is None else check_anchor(ledger, verified, request.checkpoint)
        except (Malformed, NotSigned) as error:
            raise SentinelError(
                f"The checkpoint proves nothing, because {error}. The store agrees with itself."
            ) from None
        anchoring = anchors.compare(ledger, [*kept, *request.kept])
        for objection in anchoring.conflicts:
            raise Tampered(objection.text)
        if index_problem:
            raise Tampered(index_problem)
        if check:
            check.compare()
        for objection in anchoring.strangers:
            if not index or not listing.is_acknowledged(index, objection.key):
                raise Tampered(f"{objection.text} If that was you, acknowledge the service's finding on it.")
        return VerifiedView(
            warnings=tuple(f"Acknowledged: {objection.text}" for objection in anchoring.strangers),
            state="intact",
            entries=verified.entries,
            bytes=verified.plain_bytes,
            erased=len(verified.erased),
            erasures=erasures(ledger),
            logs=len(verified.logs),
            last_sealed=rfc3339(verified.last_time),
            key=str(verified.logs[-1][1]),
            key_checked=key is not None,
            anchored_entries=max(anchored, anchoring.entries),
            index="absent" if index is None else "rederived" if request.deep else "findings compared",
        )
