"""Decides which commands are proven: a repository's ways to verify, and the remedies for its failures.

Invariants:
- A served command has a form that `spellings` allows, and worked for its source and for as many independent witnesses
  as its tier needs, none of whom had read it anywhere.
- The rest of the text is fixed. Nothing that a command printed is served.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from hashlib import sha256

from sentinel.index.session_steps import Work
from sentinel.memory.records import LineView, RoleView, SkillView
from sentinel.memory.skills import ranking
from sentinel.memory.skills.eligibility import Case
from sentinel.memory.skills.habits import SYMPTOMS, Habit
from sentinel.memory.skills.lessons import Lesson
from sentinel.memory.skills.proof import Need, Policy, need_for
from sentinel.memory.skills.tasks import Family
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.clock import rfc3339
from sentinel.model.skills import Skill, Support
from sentinel.model.text import counted, short_id

_MAX_COMPARED = 50  # witnesses; each is compared with those before it
_MAX_NAMED = 5


class Commands:
    def __init__(self, policy: Policy, work: Work, decided: Collection[str]) -> None:
        self._policy, self._work, self._decided = policy, work, decided

    def skills(self, cases: Sequence[Case], tasks: Sequence[Family]) -> Iterator[SkillView]:
        """Yields a skill for each command that recurs. A command that verified only one task belongs to its fix."""
        task_of = {case.plain.opening: number for number, family in enumerate(tasks) for case in family.members}
        users: dict[tuple[str, ...], list[Case]] = defaultdict(list)
        for case in sorted(cases, key=lambda case: (case.plain.start, case.session)):
            for habit in case.plain.habits:
                if self._verdict(case, habit) not in ACCUSED:
                    users[habit.key].append(case)
        for key, everywhere in users.items():
            for members in _by_repository(everywhere):
                is_remedy = len(key) > 1
                ids = _ids(key, members)
                openings = {case.plain.opening for case in members if case.plain.parent is None}  # forks do not count
                recurs = len(openings if is_remedy else {task_of.get(each, each) for each in openings})
                ruled = next((each for each in ids if each in self._decided), None)
                if ruled or recurs > 1:
                    yield self._view(ruled or ids[0], ids, key, members)

    def _view(self, skill: str, ids: list[str], key: tuple[str, ...], members: list[Case]) -> SkillView:
        source, habit = members[0], _habit(members[0].plain, key)
        text = habit.spelling.text
        need = need_for([word.removeprefix("./") for word in text.split()], [text], self._policy.settings)
        witnesses, barred, origins = list[Case](), dict[Case, str](), list[str]()
        for case in reversed(members[1:]):  # the newest, since their records last the longest
            if origin := case.origin_of(_habit(case.plain, key)):
                origins.append(origin)
                barred[case] = f"it took the command from {origin}"
            elif reason := case.dependence(ids, [source, *witnesses[:_MAX_COMPARED]]):
                barred[case] = reason
            elif need.host_confirmed and self._verdict(case, _habit(case.plain, key)) is not Verdict.CONFIRMED:
                barred[case] = "the host did not confirm its run"
            else:
                witnesses.append(case)
        unfit = habit.spelling.unfit
        if self._policy.is_secret(text):
            text, unfit = f"{habit.spelling.tool} …".strip(), "it seems to hold a secret"
        short = len(witnesses) < need.witnesses
        origin = origins[0] if short and origins else None
        withheld = unfit or (
            f"{counted(len(witnesses), 'witness')} of the {need.witnesses} that it needs" if short else None
        )
        supporters = [source, *witnesses[: need.witnesses]]
        proposal = None if withheld else _proposal(skill, key, supporters)
        if proposal:
            waiting = [f"A person's approval: sentinel memory approve {skill}"]
        elif unfit:
            waiting = [f"More sessions cannot prove it. Such a command is never served: {unfit}."]
        elif origin and len(origins) == len(members) - 1:
            waiting = [f"More sessions cannot prove it while they take the command from {origin}."]
        else:
            hosted = self._work.confirms_calls
            waiting = list(lacking("find the same command", need, len(witnesses), members[-1], barred, hosted=hosted))
        seen = tuple(case.session for case in witnesses)
        roles = {case: "none" if case in barred else "witness" for case in members} | {source: "source"}
        return SkillView(
            id=skill,
            state="corroborated" if proposal else "candidate",
            guidance=proposal.guidance if proposal else "",
            repository=source.plain.repository.root,
            summary=f"when {habit.cures.tool} fails: {text}" if habit.cures else f"verify: {text}",
            time=rfc3339(max(case.plain.end for case in members)),
            tiers=need.tiers,
            waiting=tuple(waiting),
            cautions=tuple(_cautions(habit, [case.plain for case in supporters[1:]])),
            lines=(
                LineView(
                    kind="command", text=text, source=source.session, witnesses=seen, withheld=withheld, origin=origin
                ),
            ),
            sessions=tuple(RoleView(c.session, c.plain.agent, roles[c], barred.get(c)) for c in members),  # type: ignore[arg-type]
            proposal=proposal,
        )

    def _verdict(self, case: Case, habit: Habit) -> Verdict | None:
        return self._work.verdict(case.plain.agent, case.session, habit.call)


def lacking(
    deed: str, need: Need, have: int, latest: Case, barred: Mapping[Case, str], *, hosted: bool
) -> Iterator[str]:
    """Says what a skill with too few witnesses needs, assuming that the next session loads what the latest did."""
    tiers = f" It concerns {' and '.join(need.tiers)}." if need.tiers else ""
    if need.host_confirmed and not hosted:
        yield f"Host evidence, without which more sessions cannot prove it: no call here is confirmed.{tiers}"
        return
    confirmed = ", with tests that the host confirms" if need.host_confirmed else ""
    yield f"{counted(need.witnesses - have, 'more independent session')} to {deed}{confirmed}.{tiers}"
    if unpinned := held(barred):
        named = ", ".join(short_id(case.session) for case in unpinned[:_MAX_NAMED])
        more = f" and {len(unpinned) - _MAX_NAMED} more" if len(unpinned) > _MAX_NAMED else ""
        yield f"No session counts until its instructions are pinned. Pin what {named}{more} loaded: sentinel memory pin"
    elif not latest.plain.problem and latest.plain.sources and latest.unpinned:
        yield "No session counts until its instructions are pinned: sentinel memory pin"


def held(barred: Mapping[Case, str]) -> list[Case]:
    """The sessions that a pin would make witnesses."""
    return [case for case, reason in barred.items() if "not pinned" in reason]


def common_reading(witnesses: Sequence[Lesson]) -> Iterator[str]:
    for digest, name in witnesses[0].pages.items() if witnesses else ():
        if all(digest in lesson.pages for lesson in witnesses):
            yield f"Every witness read {name}. A paraphrase of what that says cannot be traced."


def _habit(lesson: Lesson, key: tuple[str, ...]) -> Habit:
    return next(each for each in lesson.habits if each.key == key)


def _by_repository(cases: list[Case]) -> list[list[Case]]:
    groups: list[list[Case]] = []
    for case in cases:
        own = next((each for each in groups if each[0].plain.repository.is_same(case.plain.repository)), None)
        if own is None:
            groups.append([case])
        else:
            own.append(case)
    return groups


def _ids(key: tuple[str, ...], members: list[Case]) -> list[str]:
    """Returns a skill id for each name of the repository, so that a decision outlasts a new remote or a lost clone."""
    repositories = [case.plain.repository for case in members]
    names = dict.fromkeys(name for each in repositories for name in (each.remote, each.root) if name)
    digests = (sha256("\0".join([name, *key]).encode(errors="replace")).hexdigest() for name in names)
    return [f"s-{'r' if len(key) > 1 else 'v'}{digest[:9]}" for digest in digests]


def _proposal(skill: str, key: tuple[str, ...], cases: list[Case]) -> Skill:
    habit = _habit(cases[0].plain, key)
    return Skill(
        id=skill,
        repository=cases[0].plain.repository,
        guidance=_guidance(skill, habit),
        support=tuple(Support(case.plain.agent, case.session, _habit(case.plain, key).call) for case in cases),
        pins=tuple(sorted({digest for case in cases for digest in case.pinned})),
        paths=(),
        added=(),
        names=tuple(ranking.terms_of(habit.spelling.text)),
        terms=(),
    )


def _guidance(skill: str, habit: Habit) -> str:
    command = f"    {habit.spelling.text}"
    if not habit.cures:
        chosen = "\nNAME stands for the tests to run." if habit.spelling.choices else ""
        return f"Sentinel skill {skill}: independent sessions verified their work here with:\n{command}{chosen}"
    known = " or ".join(f'"{words.lstrip(": ")}"' for words in habit.symptom) if habit.symptom in SYMPTOMS else ""
    failure = f"fails with {known}" if known else "fails, and your change is not the cause"
    # The failed command was not proven, so nothing of it that a session chose is served.
    tool = re.sub(r"^.*/|[:-][\w:-]*$", "", habit.cures.tool) if habit.cures.is_task else habit.cures.tool
    cure = "run it this way, on the same targets" if habit.replaces else "run this, and then try again"
    return (
        f"Sentinel skill {skill}: a remedy that independent sessions found. Check that it fits before using it.\n"
        f"If {tool} {failure}, {cure}:\n{command}"
    )


def _cautions(habit: Habit, witnesses: Sequence[Lesson]) -> Iterator[str]:
    if habit.spelling.script or habit.spelling.is_task:
        yield f"It runs whatever {habit.spelling.script or 'the repository'} defines at the time. Read that first."
    if habit.cures and habit.symptom not in SYMPTOMS and habit.symptom[0]:
        yield f"The failure, which is not served, was: {habit.symptom[0]}"
    yield from common_reading(witnesses)
