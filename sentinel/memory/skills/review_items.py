"""Skills as items of the review queue."""

from sentinel.api.actions import who
from sentinel.model.errors import SentinelError
from sentinel.model.review import Item
from sentinel.model.skills import ApproveSkill, RetireSkill, SkillView


def item_of(view: SkillView) -> Item:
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


def action_for(item: Item, accept: bool, why: str) -> ApproveSkill | RetireSkill:
    """Approving an approved skill renews it."""
    if item.state == "retired":
        raise SentinelError(f"Skill {item.id} is retired, which is final.")
    if not accept:
        return RetireSkill(item.id, item.sessions, why, who())
    if not item.skill:
        raise SentinelError(f"Skill {item.id} is not corroborated. See: sentinel memory skills {item.id}")
    return ApproveSkill(item.skill, why, who())
