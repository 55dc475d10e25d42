"""What a person has signed about skills and sources, and what was delivered. All of it is read from the ledger."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from sentinel.ledger.operators import signed_actions
from sentinel.ledger.reader import Reader
from sentinel.memory.records import MCP_INSTRUCTIONS, Delivery
from sentinel.memory.skills import guidance
from sentinel.memory.skills.pins import Pins, digest_of
from sentinel.model.entries import Kind
from sentinel.model.erasure import MARK
from sentinel.model.memory import Approve
from sentinel.model.skills import ApproveSkill, Pin, Pinned, RetireSkill, Skill, Unpin

_decode_delivery = msgspec.json.Decoder(Delivery).decode


@dataclass
class Approval:
    entry: int
    time: int
    skill: Skill
    why: str
    by: str
    unpinned: list[str] = field(default_factory=list)  # the sources that were unpinned since, even if pinned again


@dataclass(frozen=True)
class Delivered:
    time: int
    skill: str
    delivery: Delivery


class SkillDecisions:
    def __init__(self, ledger: Reader) -> None:
        self._ledger = ledger
        self.pinned: dict[str, Pinned] = {}
        self.history: dict[int, Approval] = {}
        self.approvals: dict[str, Approval] = {}  # the latest of each skill
        self.retired: dict[str, tuple[int, RetireSkill]] = {}
        self._entries: list[str] = []  # as the hook delivers them
        for entry, action in signed_actions(ledger):
            match action:
                case Approve():
                    self._entries.append(action.guidance)
                case Pin():
                    self.pinned |= {digest_of(each): each for each in action.sources if each.forms}
                    self.pinned.pop(MARK, None)  # the hash went with its text
                case Unpin():
                    for digest in action.digests:
                        self._unpin(digest)
                case ApproveSkill(skill=skill):
                    approval = Approval(entry.number, entry.time, skill, action.why, action.by)
                    approval.unpinned += [digest for digest in skill.pins if digest not in self.pinned]
                    self.history[entry.number] = self.approvals[skill.id] = approval
                case RetireSkill():
                    self.retired[action.id] = entry.time, action

    @cached_property
    def pins(self) -> Pins:
        skills = [approval.skill for approval in self.history.values()]
        exported = (guidance.skill_file(each.id, each.guidance, each.paths) for each in skills)
        return Pins(self.pinned, [MCP_INSTRUCTIONS, *self._entries, *(each.guidance for each in skills), *exported])

    @cached_property
    def deliveries(self) -> list[Delivered]:
        sealed = ((each.time, _decode_delivery(each.body)) for each in self._ledger.of_kind(Kind.DELIVERY) if each.body)
        return [
            Delivered(time, self.history[d.approval].skill.id, d) for time, d in sealed if d.approval in self.history
        ]

    @cached_property
    def named(self) -> list[tuple[str, str]]:
        """Pairs the id of each approved or retired fix with each of its sessions."""
        retired = [(skill, session) for skill, (_, action) in self.retired.items() for session in action.sessions]
        approved = [(a.skill.id, each.session) for a in self.history.values() for each in a.skill.support]
        return [(skill, session) for skill, session in retired + approved if not skill.startswith(("s-v", "s-r"))]

    def _unpin(self, digest: str) -> None:
        if gone := self.pinned.pop(digest, None):
            for approval in self.approvals.values():
                if digest in approval.skill.pins:
                    approval.unpinned.append(gone.name)
