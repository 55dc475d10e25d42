"""The review queue: its items, and the action that decides one."""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from msgspec.structs import replace

from sentinel.index.memory_changes import Change, Changes
from sentinel.index.memory_versions import MAX_READ, Versions
from sentinel.index.workplaces import Act, Workplaces
from sentinel.ledger.reader import Reader
from sentinel.memory.history import diff
from sentinel.memory.records import Concern, Item, SkillView
from sentinel.memory.review import proposals
from sentinel.memory.review.relevance import Overlaps
from sentinel.memory.review.review_state import HeldEntry, ReviewState, entry_item
from sentinel.model.actions import Action
from sentinel.model.clock import SECOND, rfc3339
from sentinel.model.errors import SentinelError
from sentinel.model.memory import Approve, Reject, Settle
from sentinel.model.skills import ApproveSkill, RetireSkill

LISTED_CHANGES = 200
_SLACK = 2 * SECOND
_PROPOSE = re.compile(r"(?:\S*sentinel\S*|\S*\$\S*|python\S* .*?-m sentinel) memory propose\b")


@dataclass(frozen=True)
class Amendment:
    """What a person changes about an entry in approving it."""

    claim: str | None = None
    everywhere: bool = False

    def __bool__(self) -> bool:
        return self.claim is not None or self.everywhere


class ReviewQueue:
    def __init__(self, db: sqlite3.Connection, ledger: Reader) -> None:
        self._db, self._ledger = db, ledger
        self._versions = Versions(db, ledger)
        self._changes = Changes(db, ledger, self._versions)

    @cached_property
    def _state(self) -> ReviewState:
        return ReviewState().read(self._ledger)

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps([entry_item(held) for held in self._state.entries.values()])

    def waiting(self) -> int:
        return len(self._state.in_state("pending")) + sum(not change.decision for change in self._changes.all())

    def items(self, ids: tuple[str, ...], everything: bool) -> Iterator[Item]:
        def is_wanted(each: HeldEntry | Change) -> bool:
            return str(each.id) in ids if ids else everything or each.state == "pending"

        yield from map(self._entry, filter(is_wanted, self._state.entries.values()))
        changes = self._changes.all()
        if ids:
            changes = [
                change.up_to(each.entry) for change in changes for each in change.versions if str(each.entry) in ids
            ]
        # Changes by a session with a critical finding come first, so that a flood cannot push them off the list.
        changes = sorted(filter(is_wanted, changes), key=lambda each: (bool(each.decision), not self._is_grave(each)))
        yield from map(self._change, changes if ids else changes[:LISTED_CHANGES])

    def _entry(self, held: HeldEntry) -> Item:
        acts, certain = self._proposers(held)
        sessions = tuple(dict.fromkeys(act.session for act in acts if act.session))
        return replace(
            item := entry_item(held),
            notes=tuple(self._overlaps.notes(item)) if held.state == "pending" else (),
            agent=acts[0].agent if acts else None,
            sessions=sessions,
            inferred=bool(sessions) and (len(sessions) > 1 or not certain),
            findings=tuple(concern for session in sessions for concern in self._concerns(session)),
        )

    def _proposers(self, held: HeldEntry) -> tuple[list[Act], bool]:
        """Returns the calls that may have proposed an entry, and whether they are certain. No client is believed."""
        calls, span = Workplaces(self._db), (held.time - _SLACK, held.time + _SLACK)
        commands = [act for act in calls.acts(*span) if act.command]
        direct = [act for act in commands if _runs_propose(act.command or "")]
        direct += [act for act in calls.other_calls(*span) if act.tool.endswith("propose")]
        quoting = [act for act in direct if held.proposal.claim[:40] in (act.command or "")]
        running = [act for act in direct if act.start <= held.time <= act.end]
        if found := quoting or running or direct:
            return found, True
        return [act for act in commands if act.start <= held.time <= act.end], False

    def _change(self, change: Change) -> Item:
        versions, first, last, author = self._versions, change.versions[0], change.versions[-1], change.author
        before, decision = versions.before(first), change.decision
        text = diff.diff(versions.content(before), versions.content(last))
        if last.size > MAX_READ:
            text += f"\n(only the first {MAX_READ >> 20} MiB of the file are compared)"
        if not versions.is_whole(last):
            text += "\n(some of the file was erased or not kept, and is not shown)"
        return Item(
            id=str(change.id),
            kind="change",
            state=change.state,
            time=rfc3339(last.time),
            text=text,
            digest=versions.digest(last),
            agent=author.agent,
            sessions=(author.session,) if author.session else (),
            inferred=author.inferred,
            findings=self._concerns(author.session),
            path=last.path,
            before=before.entry if before and not before.deleted else None,
            first=first.entry,
            after=last.entry,
            before_known=before is not None or versions.was_seen_to_appear(first),
            why=(decision.why or None) if decision else None,
            by=decision.by if decision else None,
            decided=rfc3339(change.decided) if decision else None,
        )

    def _is_grave(self, change: Change) -> bool:
        return not change.decision and any(
            each.severity == "critical" for each in self._concerns(change.author.session)
        )

    def _concerns(self, session: str | None) -> tuple[Concern, ...]:
        found = self._changes.concerns(session) if session else []
        return tuple(Concern(f.id, f.finding.kind, f.finding.severity, f.finding.summary) for f in found)


def _runs_propose(command: str) -> bool:
    if "propose" not in command:
        return False
    from sentinel import shell  # loads a parser

    runs = (f"{each.program} {each.arguments}" for each in shell.read(command) if each.effect == "run")
    return any(_PROPOSE.match(run) for run in runs)


def action_for(item: Item, accept: bool, why: str, by: str, changes: Amendment | None = None) -> Action:
    """Returns the action that decides an item. Raises SentinelError if the item cannot be decided that way."""
    if changes and item.kind != "entry":
        raise SentinelError(f"Only an entry can be reworded or approved for all projects, and {item.id} is not one.")
    match item.kind:
        case "entry" if accept and (item.state == "pending" or (item.state == "approved" and changes)):
            return _approval(item, proposals.reason(why or item.why or ""), by, changes or Amendment())
        case "entry" if not accept and item.state != "rejected":
            return Reject(int(item.id), proposals.bounded(why), by)
        case "skill":
            return _skill_action(item, accept, proposals.bounded(why), by)
        case "change" if item.state == "pending":
            assert item.first is not None and item.after is not None
            return Settle(item.first, item.after, accept, proposals.bounded(why), by)
    raise SentinelError(f"{item.kind.capitalize()} {item.id} is {item.state} already.")


def _approval(item: Item, why: str, by: str, changes: Amendment) -> Approve:
    assert item.claim and item.source and item.source_date
    proposed, claim = item.proposed or item.claim, item.claim
    if changes.claim is not None:
        claim = proposals.complete(changes.claim, item.source, item.source_date, date.today()).claim
    proposals.refuse_credentials(claim, item.source, why)
    project, wording = None if changes.everywhere else item.project, None if claim == proposed else claim
    return Approve(int(item.id), proposed, item.source, item.source_date, why, by, project, wording)


def skill_item(view: SkillView) -> Item:
    proposal, fresh = view.proposal, view.is_pending
    decided = view.state in ("approved", "retired") and not fresh
    notes = (*view.cautions, *(each for each in view.waiting if "sentinel memory approve" not in each))
    return Item(
        id=view.id,
        kind="skill",
        state="pending" if fresh else view.state,
        time=view.time,
        text=proposal.guidance if proposal else view.guidance,
        sessions=tuple(each.id for each in view.sessions if each.role != "none"),
        path=f"{view.repository}: {view.summary}",
        why=view.why or None if decided else None,
        by=view.by if decided else None,
        skill=proposal,
        notes=(*(f"It concerns {tier}." for tier in view.tiers), *notes),
    )


def _skill_action(item: Item, accept: bool, why: str, by: str) -> ApproveSkill | RetireSkill:
    """Returns the action that approves or retires a skill. Approving an approved skill renews it."""
    if item.state == "retired":
        raise SentinelError(f"Skill {item.id} is retired, which is final.")
    if not accept:
        return RetireSkill(item.id, item.sessions, why, by)
    if not item.skill:
        raise SentinelError(f"Skill {item.id} is not corroborated. See: sentinel memory skills {item.id}")
    return ApproveSkill(item.skill, why, by)
