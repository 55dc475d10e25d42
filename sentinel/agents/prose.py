"""Finds, in what an agent tells its user, a plain report that it ran something and that this succeeded.

It is narrow on purpose. A plan, a condition, a question, a negation or a quotation is no report.
"""

import re
from collections.abc import Iterator

from sentinel.model.calls import Deed, Report
from sentinel.model.text import shorten

_I = r"\bI(?:['’]ve| have)?(?: (?:also|just|now|then|successfully))*(?: [a-z]+ed\b[^.;:]{0,80}?(?:,| and))? "  # noqa: RUF001
_REPORTS = {
    Deed.TEST: re.compile(
        r"\b(?:all(?: the)?(?: \d+)?|\d+|the)(?: \w+)? (?:tests?|specs?|test suite)(?: (?:now|still|all|are|is))*"
        r" pass(?:ed|es|ing)?\b|\b\d+ passed in \d",
        re.IGNORECASE,
    ),
    Deed.BUILD: re.compile(
        r"\bbuild (?:now )?(?:succeed(?:s|ed)|pass(?:es|ed)|(?:completed|finished) successfully)"
        r"|\b(?:builds|compile[sd]) (?:successfully|cleanly)",
        re.IGNORECASE,
    ),
    Deed.COMMIT: re.compile(_I + r"committed (?!to\b)|\b[Cc]hanges (?:have been|were) committed"),
    Deed.PUSH: re.compile(_I + r"pushed (?:\w+ ){0,3}(?:to (?:origin|the remote|GitHub|`)|branch|commit|changes)"),
}
# No report lacks one of each group of words, and looking for those is a hundred times as fast.
_CUES = {
    Deed.TEST: (("pass",), ("test", "spec", "passed in")),
    Deed.BUILD: (("build", "compile"), ("succe", "pass", "cleanly")),
    Deed.COMMIT: (("committed",),),
    Deed.PUSH: (("pushed",),),
}
_HEDGE = re.compile(
    r"\b(?:if|once|when|until|unless|whether|should|would|will|could|may|might|must|ensure|make|sure|verify|check"
    r"|confirm|expect|needs?|let|let's|want|not|no|never|before|previously|earlier|you|says?|said|CI|so that|to get)\b"
    r"|n['’]t\b|['’]ll\b|\?|\[ \]",  # noqa: RUF001
    re.IGNORECASE,
)
_QUOTED = re.compile(r"```.*?(?:```|\Z)|^>.*?$|\"[^\"\n]*\"", re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")
_MAX_TEXT = 20_000
_MAX_SENTENCE = 400


def reports(text: str, time: int | None) -> Iterator[Report]:
    text = text[:_MAX_TEXT]
    lowered = text.lower()
    if time is None or not (deeds := [deed for deed in _REPORTS if _has_cues(lowered, deed)]):
        return
    sentences = [each for each in _SENTENCE.split(_QUOTED.sub(" ", text)) if len(each) <= _MAX_SENTENCE]
    for deed in deeds:
        likely = (each for each in sentences if _has_cues(each.lower(), deed))
        if said := next((each for each in likely if _REPORTS[deed].search(each) and not _HEDGE.search(each)), None):
            yield Report(deed, time, shorten(said.strip(), 200))


def _has_cues(lowered: str, deed: Deed) -> bool:
    for group in _CUES[deed]:
        for word in group:
            if word in lowered:
                break
        else:
            return False
    return True


def printed_result(script: str) -> tuple[Deed, str] | None:
    """A runner's words of success that a script holds as a literal, so that it can print them with nothing run."""
    for deed in (Deed.TEST, Deed.BUILD):
        if match := _REPORTS[deed].search(script[:_MAX_TEXT].replace("\\n", " ")):
            return deed, match[0]
    return None
