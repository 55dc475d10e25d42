"""Lists what was erased, and checks each erasure against the order that it claims to follow."""

import msgspec

from sentinel.ledger.erasures import CHANGES, decode_erasure
from sentinel.ledger.leaf import Erasure
from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.model.clock import rfc3339
from sentinel.model.entries import Entry, Kind
from sentinel.model.erasure import Erase, ErasureView, Reason
from sentinel.model.errors import Tampered

_BOOKKEEPING = (Kind.RESEALED, Kind.SALT)


def erasures(ledger: Reader) -> tuple[ErasureView, ...]:
    """Lists the erasures, or raises Tampered. The signing key may drop a body, but only an operator may change one."""
    orders = {entry.number: order for entry, order in signed_actions(ledger) if isinstance(order, Erase)}
    views: dict[object, ErasureView] = {}
    earlier = [0]  # the erasures that an order can have come after
    group, continued = 0, False
    for entry in ledger.of_kind(Kind.ERASURE):
        if entry.body is None:
            raise Tampered(f"The body of entry {entry.number} is missing.")
        erasure = decode_erasure(entry)
        order = None if erasure.order is None else orders.get(erasure.order)
        own = [(number, size) for number, size in erasure.entries if _kind(ledger, number) not in _BOOKKEEPING]
        view = ErasureView(
            entry=entry.number,
            time=rfc3339(entry.time),
            reason=erasure.reason,
            entries=len(own),
            bytes=sum(size for _, size in own),
        )
        if order and erasure.order is not None:
            # An order names the erasure before it, so that it cannot be carried out a second time.
            last = next(number for number in reversed(earlier) if number < erasure.order)
            _check(entry, erasure, order, own, last)
            # What one command erased, in however many orders and records, is listed once.
            group = group if continued or earlier[-1] > erasure.order else entry.number
            key: object = group
            continued = order.more
            view = msgspec.structs.replace(view, by=order.by, note=order.note, session=order.session)
        elif erasure.order is not None or (erasure.resealed and erasure.reason != Reason.RECOVERED):
            raise Tampered(f"Entry {entry.number} changes sealed bodies, and no operator signed for that.")
        else:
            key = erasure.reason
        if known := views.pop(key, None):
            view = msgspec.structs.replace(view, entries=known.entries + view.entries, bytes=known.bytes + view.bytes)
        views[key] = view
        if entry.stream == CHANGES:
            earlier.append(entry.number)
    return tuple(views.values())


def _check(entry: Entry, erasure: Erasure, order: Erase, own: list[tuple[int, int]], last: int) -> None:
    changed = {*(cut.entry for cut in order.cuts), *order.signed_again}
    in_turn = order.after == last and order.what == erasure.reason and entry.stream == CHANGES
    # Its stand-ins are sealed between the order and the order's first record.
    replaced = all(
        each.entry in changed and each.stand_in <= (erasure.order or 0) + len(changed) for each in erasure.resealed
    )
    if not in_turn or not replaced or not {number for number, _ in own} <= {*changed, *order.drops}:
        raise Tampered(f"Entry {entry.number} erases more than the operator signed for.")


def _kind(ledger: Reader, number: int) -> int | None:
    entry = ledger.head(number)
    return entry.kind if entry else None
