"""The ways in which Claude Code removes its own records."""

from collections.abc import Iterable

from sentinel.agents.base import Loss, Retention, Role
from sentinel.agents.evidence import rows, setting
from sentinel.agents.fields import Json, arguments_of, as_object, as_objects, as_texts, try_object
from sentinel.model.clock import DAY, HOUR

RETENTION = Retention(
    keys=("cleanupPeriodDays",),
    user="settings.json",
    project=(".claude/settings.json", ".claude/settings.local.json"),
    managed=("etc/claude-code/managed-settings.json", "Library/Application Support/ClaudeCode/managed-settings.json"),
    drop_ins=("etc/claude-code/managed-settings.d", "Library/Application Support/ClaudeCode/managed-settings.d"),
    flags=("--settings",),
)
_DEFAULT_RETENTION_DAYS = 30


def explain(loss: Loss) -> str | None:
    if any(_is_purge(list(arguments_of(argv))) for argv in loss.commands) and (
        loss.how == "deleted" or (loss.place.role is Role.HISTORY and not loss.added)
    ):
        return "`claude purge`, run from outside any agent"
    if loss.how == "deleted":
        return _deletion(loss)
    if loss.place.role is Role.TRANSCRIPT and loss.calls_kept and _is_retraction(loss):
        return "Claude Code's retraction of a failed reply, which held no tool call"
    if loss.by_agent and any(try_object(record).get("subtype") == "compact_boundary" for record in loss.after()):
        return "Claude Code's own process dropping records from before a compaction"
    if loss.watched.compacting and (shape := resembles(loss)):
        return f"{shape}, which its own process had announced"
    return None


def resembles(loss: Loss) -> str | None:
    """A compaction drops every message before its boundary, but for the last few, and changes none."""
    before, after = _messages(loss.before()), _messages(loss.after())
    boundary = next((number for number, (_, is_boundary) in enumerate(after) if is_boundary), None)
    if boundary is None:
        return None
    start = before.index(after[0]) if after[0] in before else len(before)
    is_tail = before[start:] == after[: len(before) - start] and len(before) - start >= boundary
    return "Claude Code dropping records from before a compaction" if start and is_tail else None


def _messages(records: Iterable[bytes]) -> list[tuple[int, bool]]:
    """A hash of each message or boundary, and whether it is a boundary. Links to dropped records may be mended."""
    return [
        (hash((str(row.get("uuid")), str(row.get("message")))), row.get("subtype") == "compact_boundary")
        for row in rows(records)
        if row.get("type") in ("user", "assistant") or row.get("subtype") == "compact_boundary"
    ]


def _is_purge(arguments: list[str]) -> bool:
    return arguments[:1] == ["purge"] or arguments[:2] == ["project", "purge"]


def _deletion(loss: Loss) -> str | None:
    days = setting(loss, "cleanupPeriodDays")
    if not isinstance(days, int) or days < 1:
        days = _DEFAULT_RETENTION_DAYS
    if loss.place.role is not Role.HISTORY and loss.age >= days * DAY - HOUR:
        return f"Claude Code's retention sweep of files unchanged for {days} days"
    if (loss.by_agent or loss.watched.idle) and any("agents" in arguments_of(argv)[:1] for argv in loss.commands):
        return "a deletion in Claude Code's agent view"
    return None


def _is_retraction(loss: Loss) -> bool:
    """Whether only the model's text was retracted. A shell can forge the marker, so it excuses nothing else."""
    named: set[str] = set()
    for record in map(try_object, loss.added):
        named.update(as_texts(record.get("retractedMessageUuids")), as_texts(record.get("supersedesUuids")))
    lost = [try_object(record) for record in loss.lost]
    return bool(lost) and all(_is_prose(row) and (loss.by_agent or str(row.get("uuid")) in named) for row in lost)


def _is_prose(row: Json) -> bool:
    blocks = as_objects(as_object(row.get("message")).get("content"))
    return row.get("type") == "assistant" and all(
        block.get("type") in ("text", "thinking", "redacted_thinking") for block in blocks
    )
