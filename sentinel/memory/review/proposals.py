"""What an entry must have before it is held, and before it is approved."""

import re
from datetime import date, timedelta

from sentinel.memory.dates import leading_date
from sentinel.memory.records import Proposal
from sentinel.model.errors import SentinelError
from sentinel.model.text import letters_of, shorten

MAX_CLAIM, MAX_SOURCE, MAX_WHY = 2000, 500, 500
_LINE_BREAKS = re.compile(r"[ \t\n\r\v\f\x85\u2028\u2029]+")
_NO_SOURCE = frozenset(
    "unknown none null nil na tbd todo unspecified undefined nosource notapplicable notavailable source".split()
)
_TIME_OF_DAY = re.compile(r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d:?\d\d)?$")
_PROSE = re.compile(rb"(?P<word>[A-Za-z][a-z]{1,11})(?=,? \S)|~/[\w./-]+")
_ADJECTIVE = re.compile(rb"[A-Za-z]{2,12}\d{0,3}-(?:[a-z]{2,10}ed|safe|only|specific|sensitive)\.?")
_PASSWORD = re.compile(rb"pass|pwd", re.IGNORECASE)
# The scanner knows "the password is X". This finds "the password for staging is X" and "the token X".
_NAMED_APART = re.compile(
    r"\b(password|passphrase|secret|token|key) (?:(?:for|of|to|on) (?:\S+ ){1,5}?is |(?=[`'\"]?(?=[a-z]*\d)\w{16}))",
    re.IGNORECASE,
)


class Refusal(SentinelError):
    """A proposal is not accepted for review. This is an answer to the client, not a failure."""


def complete(claim: str, source: str, source_date: str, today: date) -> Proposal:
    """The entry as it will be shown and signed: each part on one line, and the date in one spelling."""
    claim, source, source_date = map(one_line, (claim, source, source_date))
    parts = {"a claim": claim, "a source": source, "the source's date": source_date}
    if missing := [name for name, text in parts.items() if not letters_of(text)]:
        raise Refusal(
            f"It lacks {' and '.join(missing)}. An entry needs a claim, a named source and that source's date."
        )
    for name, text, limit in (("claim", claim, MAX_CLAIM), ("source", source, MAX_SOURCE)):
        if len(text) > limit:
            raise Refusal(f"The {name} is longer than the limit of {limit:,} characters.")
    if letters_of(source).casefold() in _NO_SOURCE:
        raise Refusal(f"`{source}` names no source. Give the file, page, command or person that the claim comes from.")
    return Proposal(claim, source, _day(source_date, today).isoformat())


def refuse_credentials(*texts: str) -> None:
    """Refuses text with a credential, which would stay sealed and be sent to a model with every relevant prompt."""
    from sentinel.redaction.redactor import secret_spans  # the daemon has no use for its patterns

    for text in (*texts, *(_NAMED_APART.sub(r"\1 is ", each) for each in texts)):
        raw = text.encode(errors="replace")
        if not all(_is_prose(raw, start, end) for start, end in secret_spans(text, raw)):
            raise Refusal("It holds what looks like a credential. Say where that is kept, and leave out its value.")


def _is_prose(raw: bytes, start: int, end: int) -> bool:
    """Whether a suspected secret is a plain word, as in "Auth token: read it". After "password" it must be short."""
    if raw.endswith(b" is ", 0, start) and _ADJECTIVE.fullmatch(raw, start, end):  # "The token is base64-encoded"
        return True
    if not raw.endswith(b": ", 0, start) or not (found := _PROSE.match(raw, start)) or found.end() != end:
        return False
    return not found["word"] or len(found["word"]) <= 6 or not _PASSWORD.search(raw[max(start - 16, 0) : start])


def reason(why: str) -> str:
    why = one_line(why)
    if not letters_of(why):
        raise SentinelError("An entry needs one sentence on why it mattered. `memory approve` takes it as --why.")
    return bounded(why)


def bounded(why: str) -> str:
    if len(why := one_line(why)) > MAX_WHY:
        raise SentinelError(f"The reason is longer than the limit of {MAX_WHY} characters. One sentence is enough.")
    return why


def one_line(text: str) -> str:
    return _LINE_BREAKS.sub(" ", text).strip(" ")


def _day(text: str, today: date) -> date:
    dated, shown = leading_date(_TIME_OF_DAY.sub("", text[:100])), shorten(text, 40)
    if not dated or not dated.readings or letters_of(dated.rest) or len(text) > 100:
        raise Refusal(f"`{shown}` is not a date. Write the source's date as YYYY-MM-DD.")
    if len(dated.readings) > 1:
        raise Refusal(f"`{shown}` can be read in two ways. Write the source's date as YYYY-MM-DD.")
    if dated.readings[0] > today + timedelta(days=1):  # the source may be in a time zone that is a day ahead
        raise Refusal(f"The source's date, {dated.readings[0]}, is in the future.")
    return dated.readings[0]
