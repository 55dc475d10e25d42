"""A store's public key, as somebody gives it with --key."""

from sentinel.ledger.note import Malformed, Verifier
from sentinel.model.errors import SentinelError


def parse_key(text: str) -> Verifier:
    try:
        return Verifier.parse(text.strip())
    except Malformed as error:
        raise SentinelError(f"That is not a key as `sentinel key` prints it: {error}.") from None
