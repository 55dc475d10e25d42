"""Decides what of one session's lesson other sessions have proven. Every trust decision about a line is made here.

Invariants:
- Whatever is served (statement, path, symbol, command, test name, thing to avoid) was written by the source and by
  as many witnesses as its tier needs, none of whom had read it anywhere.
- Statements are served whole, and all from one source, so two variants of a fix are never merged.
- Nothing that only the source wrote is served: not a comment, not a local name.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from sentinel.agents.instructions import steers_agents
from sentinel.config.skills import SkillSettings, Tier
from sentinel.memory.records import LineView
from sentinel.memory.skills import guidance, spellings
from sentinel.memory.skills.eligibility import Case
from sentinel.memory.skills.guidance import Advice
from sentinel.memory.skills.lessons import Lesson
from sentinel.memory.skills.statements import Statement
from sentinel.memory.skills.tokens import word_parts
from sentinel.model.text import counted

ONLY_FILES = "no function, line or failing test of it can be served, and a file's name alone tells a model too little"
_MAX_COMMAND = 300


@dataclass(frozen=True)
class Policy:
    settings: SkillSettings
    is_secret: Callable[[str], bool]


@dataclass(frozen=True)
class Need:
    """How much proof a change needs, by the tiers of risk that it falls in."""

    witnesses: int
    host_confirmed: bool = False
    tiers: tuple[str, ...] = ()


@dataclass
class Proof:
    source: Case
    witnesses: list[Case]  # the sessions that may be witnesses, whether or not they wrote the same lines
    need: Need
    advice: Advice = field(default_factory=Advice)
    lines: list[LineView] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        return bool(self.advice.places)

    @property
    def supporters(self) -> list[Case]:
        named = {session for line in self.lines if not line.withheld for session in line.witnesses}
        return [self.source, *(case for case in self.witnesses if case.session in named)]

    @property
    def worth(self) -> tuple[int, ...]:
        advice = self.advice
        return self.holds, len(advice.statements), len(advice.places), not advice.partial, bool(advice.command)


def prove(source: Case, witnesses: Sequence[Case], policy: Policy, *, alone: bool) -> Proof:
    """Proves a source's lesson. Only what would be served sets the risk tier, so a stray line cannot block the rest."""
    # Most tasks have only one session, and looking up the instructions of each would make listing slow.
    lesson = source.plain if alone else source.lesson
    proof = _Prover(source, lesson, list(witnesses), Need(policy.settings.witnesses), policy).prove()
    advice = proof.advice
    paths = {path for path, _ in advice.places} or lesson.paths
    coded = {each.path for each in advice.statements}
    concerned = [*advice.statements, *(each for each in lesson.statements if each.path in paths - coded)]
    texts = [*(f"{each.symbol or ''} {each.text}" for each in (*concerned, *advice.avoid)), advice.command or ""]
    need = need_for(paths, texts, policy.settings)
    if not need.tiers:
        return proof
    return _Prover(
        source, lesson, [case for case in witnesses if case.confirmed or not need.host_confirmed], need, policy
    ).prove()


class _Prover:
    def __init__(self, source: Case, lesson: Lesson, witnesses: list[Case], need: Need, policy: Policy) -> None:
        self._source, self._witnesses, self._least, self._policy = source, witnesses, need.witnesses, policy
        self._proof = Proof(source, witnesses, need)
        self._lesson = lesson

    def prove(self) -> Proof:
        advice = self._proof.advice
        self._places()
        self._tests()
        self._statements(self._lesson.statements, lambda case: case.lesson.statements, advice.statements)
        self._statements(self._lesson.attempts, lambda case: case.lesson.attempts, advice.avoid)
        served = sorted((each.path, each.sign, each.key) for each in advice.statements)
        advice.partial = not any(
            served == sorted((each.path, each.sign, each.key) for each in case.plain.statements)
            and not (case.plain.unsure or case.plain.hidden)
            for case in self._proof.supporters
        )
        if len(guidance.render(self._source.skill_id, advice)) > self._policy.settings.budget:
            advice.statements, advice.avoid = [], []
            self._withhold(("add", "remove", "avoid"), "with its code, the guidance is longer than skills.budget")
        if len(guidance.render(self._source.skill_id, advice)) > self._policy.settings.budget:
            advice.places = []
        symbols = [symbol for _, symbol in advice.places if symbol]
        if advice.places and not (symbols or advice.statements or advice.avoid or advice.failing):
            advice.places = []
            self._withhold(("place",), ONLY_FILES)
        if not advice.places:
            self._withhold(("add", "remove", "avoid", "place", "command", "test"), "no place can be served")
        return self._proof

    def _places(self) -> None:
        lesson = self._lesson
        for path in sorted(lesson.paths):

            def there(case: Case, symbol: str | None = None, path: str = path) -> list[str | None]:
                own = (each for each in case.lesson.statements if each.path == path and symbol in (None, each.symbol))
                unseen = path in case.lesson.unsure and symbol is None
                return [*(each.origin for each in own), *([case.lesson.traced.get(path)] if unseen else [])]

            unfit = "it is a file that steers agents" if steers_agents(path) else None
            unfit = unfit if path.isprintable() else "its name has characters that cannot be seen"
            if self._judge_line(there, unfit, kind="place", text=path, path=path):
                self._proof.advice.places.append((path, ""))
                for symbol in dict.fromkeys(each.symbol for each in lesson.statements if each.path == path):
                    where = {"kind": "place", "text": symbol, "path": path, "symbol": symbol}
                    if symbol and self._judge_line(lambda case, name=symbol: there(case, name), None, **where):
                        self._proof.advice.places.append((path, symbol))

    def _tests(self) -> None:
        advice = self._proof.advice
        for run in reversed(self._source.passes):
            if sum(any(each.runner == run.runner for each in case.passes) for case in self._witnesses) >= self._least:
                advice.runner = advice.runner or run.runner

            def ran(case: Case, key: str = run.key) -> list[str | None]:
                return [case.lesson.traced.get(key) for each in case.passes if each.key == key]

            plain = len(run.command) <= _MAX_COMMAND and run.command.isprintable()
            unfit = spellings.objection_to(run.command) if plain else "it is not one short line"
            if not advice.command and self._judge_line(ran, unfit, kind="command", text=run.command):
                advice.command = run.command
        for name in self._lesson.failing:

            def mended(case: Case, name: str = name) -> list[str | None]:
                return [case.lesson.traced.get(name)] if name in case.plain.failing else []

            if self._judge_line(mended, None, kind="test", text=name):
                advice.failing.append(name)

    def _statements(
        self, own: Sequence[Statement], of: Callable[[Case], Sequence[Statement]], served: list[Statement]
    ) -> None:
        matches = {case: _matches(own, of(case)) for case in self._witnesses}
        avoided = served is self._proof.advice.avoid

        def enough(number: int, same: Callable[[Statement], bool] = lambda _: True) -> bool:
            found = (matches[case].get(number) for case in self._witnesses)
            return sum(bool(each and not self._origin(each.origin) and same(each)) for each in found) >= self._least

        proven = {number for number, each in enumerate(own) if enough(number) and not self._unfit(each.text)}
        spelled = all(enough(n, lambda other, n=n: other.spelling == own[n].spelling) for n in proven)  # type: ignore[misc]
        orphaned = {each.hunk for number, each in enumerate(own) if each.differing and number not in proven}
        for number, each in enumerate(own):
            unfit = None
            if (each.path, "") not in self._proof.advice.places:
                unfit = "its file is withheld"
            elif each.hunk in orphaned and not avoided:
                unfit = "it is a part of a replacement whose new line is withheld"

            def wrote(case: Case, number: int = number) -> list[str | None]:
                return [matches[case][number].origin] if number in matches[case] else []

            kind = "avoid" if avoided else "add" if each.sign == "+" else "remove"
            text = each.text if spelled or number not in proven else each.neutral
            if self._judge_line(wrote, unfit, each.origin, kind=kind, text=text, path=each.path, symbol=each.symbol):
                served.append(replace(each, text=text))

    def _judge_line(
        self, origins: Callable[..., list[str | None]], unfit: str | None, own: str | None = None, **line: Any
    ) -> bool:
        """Rules on one line. `origins` gives where a witness had read it, each time it wrote it; `own` is the source's.

        Returns whether it is served.
        """
        wrote = {case: [*map(self._origin, found)] for case in self._witnesses if (found := origins(case))}
        free = tuple(case.session for case, found in wrote.items() if None in found)
        origin = withheld = None
        if len(free) < self._least:
            origin = next((found[0] for found in wrote.values() if None not in found), None)
            withheld = f"{counted(len(free), 'witness')} of the {self._least} that it needs"
        if origin:
            withheld = f"from {origin}, which the sessions had read"
        elif withheld and (origin := self._origin(own)):
            withheld += f"; its source had read it in {origin}"
        withheld = withheld or self._unfit(line["text"]) or unfit
        view = LineView(**line, source=self._source.session, witnesses=free, withheld=withheld, origin=origin)
        self._proof.lines.append(view)
        return not withheld

    def _origin(self, origin: str | None) -> str | None:
        return origin if self._source.bound else None

    def _unfit(self, text: str) -> str | None:
        if not text.replace("\t", "").replace("\n", "").isprintable():
            return "it has characters that cannot be seen"
        return "it seems to hold a secret" if self._policy.is_secret(text) else None

    def _withhold(self, kinds: Iterable[str], reason: str) -> None:
        self._proof.lines = [
            replace(line, withheld=line.withheld or reason) if line.kind in kinds else line
            for line in self._proof.lines
        ]


def _matches(own: Sequence[Statement], other: Sequence[Statement]) -> dict[int, Statement]:
    """Matches each statement with the other session's that has the same place, count and order."""
    groups: dict[tuple[str, str, str | None], list[int]] = {}
    for number, each in enumerate(own):
        groups.setdefault((each.path, each.sign, each.symbol), []).append(number)
    found, free = {}, list(other)
    for (path, sign, symbol), numbers in groups.items():
        theirs = [
            e for e in free if (e.path, e.sign) == (path, sign) and (symbol is None or e.symbol in (None, symbol))
        ]
        matcher = SequenceMatcher(None, [own[n].key for n in numbers], [each.key for each in theirs], autojunk=False)
        for mine, at, size in matcher.get_matching_blocks():
            for offset in range(size):
                found[numbers[mine + offset]] = theirs[at + offset]
                free.remove(theirs[at + offset])
    return found


def need_for(paths: Iterable[str], texts: Iterable[str], settings: SkillSettings) -> Need:
    paths = list(paths)
    words = f" {' | '.join(' '.join(word_parts(text)) for text in (*paths, *texts))} "
    tiers = [(name, tier) for name, tier in settings.all_tiers if _applies(tier, paths, words)]
    return Need(
        max([settings.witnesses, *(tier.witnesses for _, tier in tiers)]),
        any(tier.host_confirmed for _, tier in tiers),
        tuple(name for name, _ in tiers),
    )


def _applies(tier: Tier, paths: list[str], words: str) -> bool:
    """Whether a risk tier's words or path patterns match. A pattern matches at any depth."""
    return any(f" {' '.join(word_parts(word))} " in words for word in tier.words) or any(
        fnmatchcase(f"/{path}".lower(), f"*/{pattern}".lower()) for path in paths for pattern in tier.paths
    )
