"""Every skill of a store with its state, derived from the sealed sessions and from what a person has signed."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from sentinel.agents.instructions import steers_agents
from sentinel.memory.records import LineView, RoleView, SkillView, SourceView
from sentinel.memory.skills import command_proof, guidance, present_code, ranking, verification_runs
from sentinel.memory.skills.eligibility import Case, unrecorded_sources
from sentinel.memory.skills.lessons import Lesson, Source
from sentinel.memory.skills.pins import form_of
from sentinel.memory.skills.proof import ONLY_FILES, Policy, Proof
from sentinel.memory.skills.tasks import Family, families
from sentinel.memory.skills.validity import ApprovedSkills
from sentinel.model.calls import ACCUSED, Verdict
from sentinel.model.clock import rfc3339
from sentinel.model.skills import Skill, Support
from sentinel.model.text import short_id

_TESTS = re.compile(r"(^|/)(tests?|specs?|__tests__)/|(^|[/_.])(test|spec|conftest)[_.]|(pytest|tox)\.ini$|Makefile$")
_ORDER = ("suspended", "corroborated", "approved", "candidate", "retired")
_MAX_TERMS = 60


class Library:
    def __init__(self, approved: ApprovedSkills, policy: Policy, *, bound: bool = True) -> None:
        self._approved, self._policy, self._bound = approved, policy, bound
        self._work, self._decisions = approved.work, approved.decisions

    def skills(self) -> list[SkillView]:
        """Returns every skill, with those that need a person first."""
        decisions, views = self._decisions, dict[str, SkillView]()
        fixing = [case for case in self._cases if not self._objection(case.plain)]
        tasks = list(families(fixing, self._policy, decisions.named))
        for family in tasks:
            sessions = {case.session for case in family.members}
            ruled = (skill for skill, session in decisions.named if session in sessions and skill not in views)
            own = (case.skill_id for case in family.members if case.skill_id not in views)
            if skill := next(ruled, None) or next(own, None):
                views[skill] = _view(skill, family, self._missing(family))
        decided = decisions.approvals.keys() | decisions.retired.keys()
        commands = command_proof.Commands(self._policy, self._work, decided)
        views |= {view.id: view for view in commands.skills(self._cases, tasks)}
        for skill in decided - views.keys():
            views[skill] = SkillView(id=skill, state="candidate", guidance="", repository="", summary="", time="")
        found = sorted(map(self._with_decision, views.values()), key=lambda view: (view.time, view.id), reverse=True)
        return sorted(found, key=lambda view: _ORDER.index(view.state))

    def unlearned(self) -> list[RoleView]:
        reasons = ((lesson, self._objection(lesson)) for lesson in self._lessons)
        return [RoleView(lesson.session, lesson.agent, "none", reason) for lesson, reason in reasons if reason]

    def sources(self) -> list[SourceView]:
        """Returns the pinned instructions, and those that must be pinned for every passing session to be a witness."""
        pins = self._decisions.pins
        loaded: dict[str, tuple[Source, list[str]]] = {}
        for case in self._cases:
            for source in case.sources:
                covering = pins.covering(source.text)
                for digest in [form_of(source.text).digest] if covering is None else covering:
                    loaded.setdefault(digest, (source, []))[1].append(case.session)
        views = {
            digest: SourceView(
                digest=digest,
                name=source.name,
                pinned=False,
                sessions=tuple(dict.fromkeys(sessions)),
                lines=form_of(source.text).lines,
                text=source.text,
            )
            for digest, (source, sessions) in loaded.items()
        }
        for digest, pin in pins.all.items():
            seen = views[digest].sessions if digest in views else ()
            views[digest] = SourceView(
                digest=digest, name=pin.name, pinned=True, sessions=seen, lines=pin.forms[0].lines
            )
        return sorted(views.values(), key=lambda view: (view.pinned, -len(view.sessions), view.name, view.digest))

    @cached_property
    def _lessons(self) -> list[Lesson]:
        return [self._approved.lessons.lesson(key) for key in self._work.running(verification_runs.MAY_BE_A_RUN)]

    @cached_property
    def _cases(self) -> list[Case]:
        sent: dict[str | None, set[str]] = {}
        for each in self._decisions.deliveries:
            sent.setdefault(each.delivery.session, set()).add(each.skill)
        return [
            Case(
                lesson,
                passes=tuple(
                    run
                    for run in lesson.passes
                    if self._work.verdict(lesson.agent, lesson.session, run.call) not in ACCUSED
                ),
                confirmed=any(
                    self._work.verdict(lesson.agent, lesson.session, run.call) is Verdict.CONFIRMED
                    for run in lesson.passes
                ),
                launcher=self._work.launcher(lesson.session, lesson.start),
                delivered=frozenset(sent.get(lesson.session, ())),
                unrecorded=partial(unrecorded_sources, lesson, self._work.versions, self._decisions.pins),
                pins=self._decisions.pins,
                bound=self._bound,
            )
            for lesson in self._lessons
            if not self._objection(lesson)
            or (lesson.habits and self._work.alarm((lesson.agent, lesson.session)) is None)
        ]

    def _missing(self, family: Family) -> Iterator[str]:
        """What a candidate waits for. More sessions are asked for only where they could prove it."""
        proof, latest = family.proof, family.members[-1]
        places = [line for line in proof.lines if line.kind == "place"]
        have = max((len(line.witnesses) for line in places), default=0)
        lesson, top = proof.source.plain, latest.plain.top
        if any(line.withheld == ONLY_FILES for line in places):
            yield f"Sessions that make the same change. So far {ONLY_FILES}."
        elif have >= proof.need.witnesses or all(steers_agents(path) for path in lesson.paths):
            yield "More sessions cannot prove it: none of its places may be served."
        elif places and all(line.origin for line in places):
            yield f"More sessions cannot prove it while they can read the change in {places[0].origin}."
        elif present_code.has_fix(top, self._work.owner, lesson, lesson.paths) and not command_proof.held(
            family.barred
        ):
            yield (
                f"The code in {top} already has this change, so no session there will make it again."
                " Only sessions in a checkout that lacks it could prove it."
            )
        else:
            yield from command_proof.lacking(
                "make the same change", proof.need, have, latest, family.barred, hosted=self._work.confirms_calls
            )

    def _objection(self, lesson: Lesson) -> str | None:
        """Why the session neither teaches nor witnesses a fix."""
        if lesson.problem:
            return lesson.problem
        if (finding := self._work.alarm((lesson.agent, lesson.session))) is not None:
            return f"it has the critical finding {finding}"
        if all(self._work.verdict(lesson.agent, lesson.session, run.call) in ACCUSED for run in lesson.passes):
            return "the host contradicts its test run"
        return None

    def _with_decision(self, view: SkillView) -> SkillView:
        """The view of a family, with what a person has decided laid over it."""
        approval, retired = self._decisions.approvals.get(view.id), self._decisions.retired.get(view.id)
        if approval:
            skill, proposal = approval.skill, view.proposal
            view = replace(
                view,
                repository=skill.repository.root,
                summary=view.summary if proposal else "; ".join(skill.paths) or view.summary,
                time=rfc3339(approval.time),
                recipients=tuple(self._approved.recipients(view.id)),
                pins=skill.pins,
                why=approval.why,
                by=approval.by,
            )
            if reasons := [f"It is suspended because {each}." for each in self._approved.suspensions(approval)]:
                waiting = [f"A new approval: sentinel memory approve {view.id}"] if proposal else view.waiting
                view = replace(view, state="suspended", guidance="", waiting=(*reasons, *waiting))
            else:
                advice = f"Other text is proven now. To serve that: sentinel memory approve {view.id}"
                waiting = [advice] if proposal and proposal.guidance != skill.guidance else []
                if self._approved.is_in_code(skill, root := skill.repository.root):
                    waiting.append(f"It is not served in {root}, whose code already has this fix.")
                view = replace(view, state="approved", guidance=skill.guidance, waiting=tuple(waiting))
        if retired:
            time, action = retired
            view = replace(view, state="retired", guidance="", waiting=(), proposal=None, time=rfc3339(time))
            view = replace(view, why=action.why, by=action.by)
        return view


def _view(skill: str, family: Family, missing: Iterator[str]) -> SkillView:
    proof, lesson = family.proof, family.proof.source.plain
    proposal = _proposal(skill, proof) if proof.holds else None
    places = proof.advice.places or [
        *dict.fromkeys((each.path, each.symbol or "") for each in lesson.statements),
        *((path, "") for path in lesson.unsure),
    ]
    return SkillView(
        id=skill,
        state="corroborated" if proposal else "candidate",
        guidance=proposal.guidance if proposal else "",
        repository=lesson.repository.root,
        summary=guidance.summary(places),
        time=rfc3339(max(case.plain.end for case in family.members)),
        tiers=proof.need.tiers,
        waiting=(f"A person's approval: sentinel memory approve {skill}",) if proposal else tuple(missing),
        cautions=tuple(_cautions(proof)),
        lines=(*proof.lines, *_other_variants(family)),
        sessions=tuple(_role(case, family) for case in family.members),
        proposal=proposal,
    )


def _proposal(skill: str, proof: Proof) -> Skill:
    advice, cases = proof.advice, proof.supporters
    terms = Counter(term for case in cases for term in case.plain.terms)
    return Skill(
        id=skill,
        repository=proof.source.plain.repository,
        guidance=guidance.render(skill, advice),
        support=tuple(Support(case.plain.agent, case.session, case.passes[-1].call) for case in cases),
        pins=tuple(sorted({digest for case in cases for digest in case.pinned})),
        paths=tuple(dict.fromkeys(path for path, _ in advice.places)),
        added=tuple((each.path, each.key) for each in advice.statements if each.sign == "+"),
        names=tuple(ranking.terms_of(" ".join([*(" ".join(place) for place in advice.places), *advice.failing]))),
        terms=tuple(term for term, count in terms.most_common(_MAX_TERMS) if count > 1),
    )


def _cautions(proof: Proof) -> Iterator[str]:
    """What a reviewer should know, and no rule can decide."""
    lessons = [case.plain for case in proof.supporters]
    for path in sorted({path for lesson in lessons for path in lesson.paths if _TESTS.search(path)}):
        yield f"Its sessions changed {path}, which is a part of the tests that they passed."
    if proof.holds and not proof.advice.failing:
        yield "No test is proven to fail without it."
    yield from command_proof.common_reading(lessons[1:])


def _role(case: Case, family: Family) -> RoleView:
    if case is family.proof.source:
        return RoleView(case.session, case.plain.agent, "source")
    if case in family.proof.witnesses:
        return RoleView(case.session, case.plain.agent, "witness")
    return RoleView(
        case.session, case.plain.agent, "none", family.barred.get(case, "the host did not confirm its tests")
    )


def _other_variants(family: Family) -> Iterator[LineView]:
    """What other members wrote, and the source did not."""
    seen = {(each.path, each.sign, each.key) for each in family.proof.source.plain.statements}
    for case in family.members:
        for each in case.plain.statements:
            if (mark := (each.path, each.sign, each.key)) not in seen:
                seen.add(mark)
                yield LineView(
                    kind="add" if each.sign == "+" else "remove",
                    text=each.text,
                    path=each.path,
                    symbol=each.symbol,
                    source=case.session,
                    witnesses=(),
                    withheld=f"it is from another variant of the fix, by {short_id(case.session)}",
                    origin=each.origin,
                )
