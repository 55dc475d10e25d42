"""Groups the sessions that did the same task, and finds which of them has the best proof."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from sentinel.memory.skills.eligibility import Case
from sentinel.memory.skills.proof import Policy, Proof, prove

_MAX_SOURCES = 12


@dataclass
class Family:
    members: list[Case]  # oldest first
    proof: Proof
    barred: dict[Case, str]  # why a member is no witness


def families(cases: Sequence[Case], policy: Policy, named: Collection[tuple[str, str]]) -> Iterator[Family]:
    """Groups sessions by task. `named` pairs the ids of approved or retired skills with their sessions."""

    @cache
    def marks(case: Case) -> set[tuple[str, ...]]:
        lesson = case.plain
        lines = {(each.path, each.sign, each.key) for each in lesson.statements if not each.is_trivial}
        asked = [" ".join(lesson.terms)] if len(lesson.terms) > 1 else []
        return lines | {(path, name) for path in lesson.paths for name in (*lesson.failing, *asked)}

    def same_task(one: Case, other: Case) -> bool:
        """Whether two sessions of one repository share a file, and a line, a mended test or the prompt."""
        return not marks(one).isdisjoint(marks(other)) and one.plain.repository.is_same(other.plain.repository)

    pool = dict.fromkeys(sorted(cases, key=lambda case: (case.plain.start, case.session)))
    places, having = {case: place for place, case in enumerate(pool)}, defaultdict(list)
    for case in pool:
        for mark in marks(case):
            having[mark].append(case)
    while pool:
        first = next(iter(pool))
        others = {case for mark in marks(first) for case in having[mark] if case in pool}
        near = sorted({first, *(case for case in others if same_task(first, case))}, key=places.__getitem__)
        sessions = {case.session for case in near}
        ids = {case.skill_id for case in near} | {skill for skill, session in named if session in sessions}
        found = []
        for source in _sources(near):
            members = [case for case in near if case in (first, source) or same_task(source, case)]
            witnesses, barred = _witnesses(source, members, ids)
            found.append(Family(members, prove(source, witnesses, policy, alone=len(members) == 1), barred))
        best = max(found, key=lambda family: family.proof.worth)
        for case in best.members:
            del pool[case]
        yield best


def _sources(near: list[Case]) -> list[Case]:
    """The first session with each variant of the fix, since it has the most sessions after it."""
    variants: dict[object, Case] = {}
    for case in near:
        lesson = case.plain
        lines = tuple((each.path, each.sign, each.key) for each in lesson.statements)
        variants.setdefault((lines, lesson.unsure, tuple(run.key for run in case.passes)), case)
    return list(variants.values())[:_MAX_SOURCES]


def _witnesses(source: Case, members: list[Case], ids: set[str]) -> tuple[list[Case], dict[Case, str]]:
    at = members.index(source)
    barred = dict.fromkeys(members[:at], "it came before the source")
    witnesses: list[Case] = []
    for case in members[at + 1 :]:
        if reason := case.dependence(ids, [source, *witnesses]):
            barred[case] = reason
        else:
            witnesses.append(case)
    return witnesses, barred
