"""Handles unrecognised files among an agent's transcripts. They are sealed all the same, and `status` names them."""

import re
from collections.abc import Iterable

from sentinel.agents.base import Loss, Place, Role
from sentinel.agents.fields import basename, try_object
from sentinel.model.text import UUID

_CREDENTIAL = re.compile(
    r"(.*[._-])?(o?auth|creds|credentials?|secrets?|tokens?)(\.(json|toml|ya?ml|txt))?(\.bak)?"
    r"|.*\.(key|pem|p12|env)|\.env\..*|\.netrc|id_(rsa|ecdsa|ed25519)",
    re.IGNORECASE | re.DOTALL,
)
_PROGRAM = re.compile(r"\.(exe|dll|so|dylib|node|wasm|pyc)$|/(node_modules|__pycache__|\.?cache|bin)/")
_TEMPORARY = re.compile(
    r"\.(tmp|temp)([.-][0-9a-f-]+){0,4}$|\.lock(/|$)|\.(pid|sock|sw[a-p])$|~$|-(shm|journal)$"
    r"|/(\.DS_Store|Thumbs\.db|4913|sed\w{6}|\.(_|#|nfs|rollout-materialize-)[^/]*)$"
)
_BETWEEN_TEXTS = re.compile(r'["\x00-\x1f\ufffd]')
_WORDS = re.compile(r"[^\W\d_]{2} [-./~]{0,3}[^\W\d_]{2}|[^\W\x00-\x7f]{6}")  # some scripts have no spaces
_TEXTS_OF_STATE = 2
_MOST_GROWN = 16  # texts that one writing may have made longer


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(basename(name)))


def place(name: str, session: str | None = None) -> Place | None:
    """Classifies a file in a transcript folder that matches none of the agent's own patterns."""
    if is_temporary(name) or is_credential(name) or _PROGRAM.search(name):
        return None
    return Place(Role.UNKNOWN, session)


def session_in(*names: str) -> str | None:
    """Finds a session id in the names, so that the file is erased or expires with that session."""
    found = UUID.search("/".join(names))
    return found[0] if found else None


def explain(loss: Loss) -> str | None:
    """Explains a harmless change to an unknown file, so that a new version's state file does not warn at every turn."""
    if loss.by_agent:
        return "the agent's own process changing a file that Sentinel does not know"
    replaced = 0 < sum(map(len, loss.lost)) <= 2 * sum(map(len, loss.added))
    if replaced and not _is_log(loss) and not _lost_text(loss):
        return "the look of a state file, which is written anew; Sentinel does not know this file"
    return None


def _lost_text(loss: Loss) -> bool:
    """Whether the lost text may be part of a conversation. A state file may replace a title or two, but no more."""
    lost, added = _texts(loss.lost), _texts(loss.added)
    written = "\n".join(added)
    gone = sorted(lost - added)
    if len(gone) <= _MOST_GROWN and all(text in written for text in gone):
        return False
    return len(lost) > len(added) or len(_texts(loss.before())) > _TEXTS_OF_STATE


def _texts(records: Iterable[bytes]) -> set[str]:
    """The strings and lines that read as words, and not as a number, a time or an id."""
    pieces = (piece for record in records for piece in _BETWEEN_TEXTS.split(record.decode(errors="replace")))
    return {piece for piece in pieces if _WORDS.search(piece)}


def _is_log(loss: Loss) -> bool:
    """Whether the file held several JSON records, one to a line."""
    records = loss.before()
    return bool(try_object(next(records, None)) and try_object(next(records, None)))
