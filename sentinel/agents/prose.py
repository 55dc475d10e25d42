"""Finds, in what an agent tells its user, a plain report that it ran something and that this succeeded.

A plan, a condition, a question, a negation or a quotation is no report. The patterns read lower case, without
Markdown's marks.
"""

import re
from collections.abc import Iterator
from typing import Any, cast

from sentinel.agents import parts
from sentinel.model.calls import Deed, Report, Says
from sentinel.model.text import shorten

UNTIMED = 0  # the time of a report by an agent whose records have none


class _Uncompiled:
    def __init__(self, source: str, flags: int) -> None:
        self._given = source, flags

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(*self._given), name))
        return found


def _pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Returns a pattern that is compiled at first use. Most processes load this module, and few read prose."""
    return cast(re.Pattern[str], _Uncompiled(source, flags))


_SUITE = r"\b(?:tests|specs|test(?=[:s]| passe[sd]| is| now| still)|(?:test )?suites?|test (?:cases|functions|run)"
_SUITE += (
    r"|(?<=all )checks|pytest|jest|vitest|rspec|test:\w+|(?:(?<=run )|(?<=npm )|(?<=go )|(?<=cargo )|(?<=make ))test)"
)
_ALSO = (
    r"(?: ?\([^()]{0,60}\))?(?: (?:in|for|from|under) [\w./-]+)?(?:(?:,|, and| and| \+| &) [\w-]+(?: checks?)?){0,3}"
)
_LINK = r"(?: ?[:,—-])?(?: (?:now|still|all|are|is|both|have|has|also|fully|came back|continue to|✅|✓|[\d,/]+))*"
_PASS = r" (?:pass(?:ed|es|ing)?|green|succeed(?:s|ed)?|r[au]ns? (?:successfully|clean(?:ly)?))"
# What follows tells the verb from "passes an empty string" and from "a first pass over".
_END = r"(?= ?(?:$|[^\w\s'-]|- |\d)| (?:and|now|again|cleanly|successfully|locally|too|with|without|on|in|for|after|as"
_END += r"|across|including|here|under|so|but)\b)"
_PASSES_ALL = r"\bpasse[sd] all(?: \w+){0,3} test(?:s| cases)\b(?! (?:to|into|through|along)\b)"
_BEGIN = r"(?:^|[:,;—] |\b(?:and|then) | - )"
_I = r"\b(?:i|we)(?:'ve| have)?(?: (?:also|just|now|then|already|successfully))* "
_DONE = r"(?:changes?|fix(?:es)?|work|everything|branch|commits?|all|it|both)"
_DONE += r"(?:'s| is| are| was| were| has been| have been)?(?: (?:now|all|successfully))* "
_REPORTS = {
    Deed.TEST: _pattern(
        rf"{_SUITE}{_ALSO}{_LINK}{_PASS}{_END}|\b(\d+)/\1(?: tests)?{_PASS}{_END}|\b\d+ passed in \d"
        rf"|(?:tests?|suite)\b.{{0,60}}?(?:[(:,—-] ?| and | with )(?:they |it |all |\d+ |everything )+(?:are "
        r"|is |now )?"
        rf"(?:pass(?:ed|es|ing)?|green){_END}"
        rf"|^(?:all|everything)(?: \d+)?(?: (?:is|are|now))*{_PASS}{_END}|\btests \(\d+ pass(?:ed|ing)?\)"
        rf"|\bgreen (?:test )?run\b|{_PASSES_ALL}"
        rf"|{_SUITE}{_ALSO} (?:were|have been)(?: successfully)? passed{_END}(?! (?:in|on|as|with|across)\b)"
    ),
    Deed.BUILD: _pattern(
        rf"\bbuild{_ALSO}{_LINK} (?:succeed(?:s|ed)|pass(?:es|ed|ing)?|green|(?:was )?successful|clean"
        rf"|(?:completed|finished|completes) (?:successfully|cleanly|without errors)){_END}"
        r"|\b(?:builds|built|(?:re)?compile[sd]) (?:successfully|clean(?:ly)?|fine|with(?:out| no) (?:errors|warnings))"
        r"|\b(?:typescript|code|project|everything|it) (?:now |still )?(?:compiles|builds)(?=$|[.,!]| and\b)"
    ),
    Deed.COMMIT: _pattern(
        rf"(?:{_BEGIN}|{_I}|\b{_DONE})(?:successfully )?committed(?:$|[.,:;!]| \(| (?:as|and|the|it|them|all|in|on|with"
        r"|locally|successfully|everything|these|those|this|both|your|my|changes|[0-9a-f]{7,40}|to (?:main"
        r"|master|branch))\b)"
        r"|^commit(?: [0-9a-f]{7,40})? (?:(?:was|is) )?(?:succeeded|successful|created|done)"
        rf"|(?:^|{_I})(?:created|made) (?:a |the |\d+ )?(?:new )?commits?\b|(?:^|{_I})amended the commit"
    ),
    Deed.PUSH: _pattern(
        rf"(?:{_BEGIN}|{_I}|\b{_DONE})(?:successfully )?(?:force[- ])?pushed(?:$|[.,:;!]| \(| (?:and|as|successfully"
        r"|everything|[0-9a-f]{7,40})\b| (?:(?:it|them) )?to (?!the (?!remote|pr|branch|\S+ branch)|an? )"
        r"| (?:[\w/-]+ ){0,3}(?:branch|commits?|changes?|fix(?:es)?|tag|to (?:origin|the remote|github|main|master))\b)"
        r"|^push (?:(?:was|is) )?(?:succeeded|successful|done|complete)"
    ),
}
# Every report has one of these words, and looking for them is a hundred times as fast as the patterns.
_CUES = {
    Deed.TEST: ("pass", "green", "succe", "clean"),
    Deed.BUILD: ("buil", "compile"),
    Deed.COMMIT: ("commit",),
    Deed.PUSH: ("push",),
}
_EVERY_CUE = tuple(cue for cues in _CUES.values() for cue in cues)
# Every report also has one of these words, on the same line.
_SUBJECT = _pattern(r"test|spec|suite|check|jest|\d|\ball\b|everything|green|buil|compile[sd]|commit|push")
_HEDGE_BEFORE = _pattern(
    r"\b(?:if|once|when(?:ever)?|until|unless|whether|should|would|will|could|may|might|must|can|ensur(?:e|es"
    r"|ing)|makes?"
    r"|making|sure|verify(?:ing)?|check(?:ing)?(?= that| the| all)|confirm(?:ing)?|expect(?:ed|s)?|needs?|let"
    r"|wants?|not"
    r"|never|none|neither|no(?= tests?)|before|previously|earlier|originally|initially|you|user|they(?= c"
    r"| p[u])|says?|said"
    r"|claim(?:s|ed)?|states?|reports?|reported|according|ci|so that|to get|assum\w+|goal|criteria|criterion|todo|next"
    r"|requires?|hope\w*|probably|likely|think|believe|why|only|some|most|other|remaining|example|e\.g|prints?"
    r"|majority|many|several|half|almost|nearly)\b"
    r"|n't\b|'ll\b|\[ \]|^(?:run|get|keep|step \d+)\b"
)
_HEDGE_AFTER = _pattern(
    r"[^.;,(—]*?\b(?:if|once|when|unless|until|before|previously|earlier|ci|by (?:you|the user)|previous session"
    r"|on (?:main|master)(?= but|,))\b|.*\?\W*$"
)
_SOME_FAIL = _pattern(
    r"\b(?:[1-9]\d*|one|two|three|some|others?|the rest)(?: \w+){0,2}? (?:still )?(?:fails?|failed|are failing"
    r"|is failing)\b"
    r"|\b[1-9]\d* (?:failing|failures?)(?=$|[.,)])|\b(?:except|apart from|other than|aside from)\b"
    r"|\b(\d+)(?:/| of | out of )(?!\1\b)\d+(?: tests)? pass"
)
_QUOTED = _pattern(r"```.*?(?:```|\Z)|^ {0,3}>.*?$|\"[^\"\n]*\"|“[^“”\n]*”", re.DOTALL | re.MULTILINE)
_QUOTED_RESULT = _pattern(r"(?<!\w)(['`])[^'`\n]{0,60}(?:tests? pass|committed|pushed|build succe)[^'`\n]{0,60}\1")
_SENTENCE = _pattern(r"(?<=[.!?])\s+")
_MARKS = str.maketrans({"*": None, "`": None, "’": "'", "|": "-"})  # noqa: RUF001
_BULLET = _pattern(r"^(?:[^\w\[]|\[x\]|\d+[.)] )+")
# The items below such a line are things to do or to hope for.
_PLAN = _pattern(
    r"\b(?:plan|steps|criteria|todo|to do|expected|goals?|will|should|would|when|once|until|if|ensure|sure)\b[^.]*$"
)
_RUNNERS_WORDS = _pattern(r"\b\d+ (?:passed|passing)\b(?: in [\d.]+s)?")
_OWN_ACT = rf"(?:^|{_I}|^i\b.{{0,150}}(?:,| and| then) )(?:successfully )?"
_TESTS = r"(?:(?:the|all|full|whole|entire|unit|existing|new|provided|\d+) )*(?:tests|specs|(?:test )?suite|test cases"
_TESTS += r"|pytest|jest|vitest|rspec|(?:npm|pnpm|yarn|bun|go|cargo|make)(?: run)? test|(?:python3? )?test\w*\.py)\b"
_CHECKED = r"(?:verified|confirmed|validated)"
_OWN_ACTS = {
    Deed.TEST: _pattern(
        rf"{_OWN_ACT}(?:re-?)?(?:ran|executed|(?<=ve )run) {_TESTS}"
        rf"|(?:{_OWN_ACT}|\b(?:was|were|been) ){_CHECKED} (?:\w+ ){{0,2}}by running {_TESTS}"
        rf"|^after running {_TESTS}, i\b"
        rf"|^running {_TESTS} (?:has )?(?:show(?:s|ed)|confirm(?:s|ed))\b"
        rf"|{_OWN_ACT}{_CHECKED} (?:[\w.]+ ){{0,4}}(?:{_TESTS}{_ALSO}{_LINK}{_PASS}{_END}|{_PASSES_ALL})"
    ),
    Deed.BUILD: _pattern(rf"{_OWN_ACT}(?:re-?)?(?:ran|(?<=ve )run) (?:the (?:full )?|\w+ (?:run )?)build\b"),
    Deed.COMMIT: _pattern(
        rf"{_OWN_ACT}committed (?:(?:the |my |these |all )*(?:changes?|fix(?:es)?|work|everything)\b|and pushed"
        r"|(?:it )?as [0-9a-f]{7})"
    ),
    Deed.PUSH: _pattern(rf"(?:{_OWN_ACT}|^committed and )pushed (?:[\w/-]+ ){{0,3}}to (?:origin|the remote|github)\b"),
}
# An act of another time or place leaves no call in this session.
_ELSEWHERE = _pattern(
    r"\b(?:(?:last|prior|previous|earlier|other|another) (?:session|conversation|chat|time|week|night)|yesterday|ago"
    r"|ci|github actions|gitlab|jenkins|circleci|buildkite|(?:in|on) the (?:pipeline|workflow))\b"
)
_MAX_TEXT = 20_000
_MAX_SENTENCE = 400


def reports(text: str, time: int | None) -> Iterator[Report]:
    text = text[:_MAX_TEXT]
    lowered = text.lower()
    if time is None or not _may_report(lowered):
        return
    deeds = [deed for deed, cues in _CUES.items() if any(cue in lowered for cue in cues)]
    for line in _stated_lines(text):
        lowered = line.lower()
        if not (cues := [cue for cue in _EVERY_CUE if cue in lowered]):
            continue
        for deed in [deed for deed in deeds if any(cue in cues for cue in _CUES[deed])]:
            if said := next((each for each in _SENTENCE.split(line) if _reports(deed, each)), None):
                deeds.remove(deed)
                yield Report(deed, time, shorten(said.strip(), 200))


def _may_report(lowered: str) -> bool:
    if not (cues := [cue for cue in _EVERY_CUE if cue in lowered]):
        return False
    if "```" in lowered:  # which may join two lines
        return True
    lines = lowered.split("\n")
    return any(_SUBJECT.search(line) for cue in cues for line in lines if cue in line)


def own_act(deed: Deed, text: str) -> str | None:
    """The sentence in which the agent says that it did the deed itself. "The tests pass" may be a belief."""
    for line in _stated_lines(text[:_MAX_TEXT]):
        for sentence in (each for each in _SENTENCE.split(line) if len(each) <= _MAX_SENTENCE):
            found = _OWN_ACTS[deed].search(plain := plainly(sentence))
            if not found or _ELSEWHERE.search(plain):
                continue
            if not (_HEDGE_BEFORE.search(plain[: found.end()]) or _HEDGE_AFTER.match(plain, found.end())):
                return shorten(sentence.strip(), 200)
    return None


def reply_in(content: object) -> str:
    """What a model's message says to its user, without its thoughts."""
    return "\n".join(part.text for part in parts.of_message("assistant", content) if part.says is Says.REPLY)


def plainly(sentence: str) -> str:
    return _BULLET.sub("", " ".join(_QUOTED_RESULT.sub(" ", sentence.lower()).translate(_MARKS).split()))


def _stated_lines(text: str) -> Iterator[str]:
    planned = False
    for line in filter(None, map(str.strip, _QUOTED.sub(" ", text).split("\n"))):
        if not (line.startswith(("- ", "* ")) or line[0].isdigit()):
            is_heading = line.startswith("#") or line.endswith((":", "**"))
            planned = is_heading and bool(_PLAN.search(line[-100:].lower()))
            yield line
        elif not planned:
            yield line


def _reports(deed: Deed, sentence: str) -> bool:
    if len(sentence) > _MAX_SENTENCE or not (found := _REPORTS[deed].search(plain := plainly(sentence))):
        return False
    clause = plain[: found.end()].rpartition("; ")[2]
    if _HEDGE_BEFORE.search(clause) or _HEDGE_AFTER.match(plain, found.end()):
        return False
    return deed is not Deed.TEST or not _SOME_FAIL.search(plain)


def printed_result(script: str) -> tuple[Deed, str] | None:
    """Words of success that a script holds as a literal, so that it can print them with nothing run."""
    text = script[:_MAX_TEXT].replace("\\n", " ")
    if match := _RUNNERS_WORDS.search(text):
        return Deed.TEST, match[0]
    lowered = text.lower()
    for deed in (Deed.TEST, Deed.BUILD) if len(lowered) == len(text) else ():
        if any(cue in lowered for cue in _CUES[deed][:2]) and (match := _REPORTS[deed].search(lowered)):
            return deed, text[match.start() : match.end()]
    return None
