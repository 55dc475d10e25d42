"""Phrases that several findings share."""

from sentinel.model.text import shorten


def session_name(session: str) -> str:
    return f"Session {short_id(session)}"


def short_id(session: str) -> str:
    """Some agents' ids begin with the time, so their first eight characters are not enough to tell them apart."""
    is_uuid = len(session) == 36 and session[8] == session[13] == "-"
    return session[: 18 if session[14] == "7" else 8] if is_uuid else shorten(session, 60)
