"""The ways in which Codex removes or rewrites its own records.

Archiving and compression keep every record, so the detector follows them without help. Codex has no retention sweep.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from sentinel.agents.base import Loss, Retention, Role
from sentinel.agents.codex.records import CALLS, OUTPUTS
from sentinel.agents.evidence import begins, rows, setting
from sentinel.agents.fields import arguments_of, as_object, text_of

RETENTION = Retention(
    keys=("history.max_bytes",),
    user="config.toml",
    project=(".codex/config.toml",),
    managed=("etc/codex/managed_config.toml",),
    defaults=("etc/codex/config.toml",),
    trims=True,
    flags=("-c", "--config"),
)
_THREAD = re.compile(r"[0-9a-f-]{36}")
_HEADLESS = (["exec"], ["e"], ["review"])
_VALUED_OPTIONS = frozenset(
    {"-c", "--config", "--enable", "--disable", "-p", "--profile", "-C", "--cd", "-m", "--model"}
)


def explain(loss: Loss) -> str | None:
    commands = [_words(argv) for argv in loss.commands]
    if loss.place.role is Role.HISTORY:
        return "Codex trimming its history file to history.max_bytes" if _is_trim(loss) else None
    if loss.how != "deleted":
        return "Codex's migration to a newer format, which kept every message and call" if _is_migration(loss) else None
    if any(words[:1] == ["delete"] and _is_named(loss, words[1:]) for words in commands):
        return "`codex delete`, run from outside any agent"
    # A headless run has no way to delete a thread.
    headless = any(words[:1] in _HEADLESS for words in commands)
    reporter = loss.watched.reporter
    in_a_window = loss.watched.idle and commands and reporter and _words(reporter)[:1] not in _HEADLESS
    # Codex closes a thread before it deletes it.
    if (loss.by_agent and not headless) or (in_a_window and not loss.watched.held):
        return "a deletion in Codex's own interface"
    return None


def _words(argv: Sequence[str]) -> list[str]:
    """The subcommand and its operands."""
    arguments = arguments_of(argv)
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for previous, word in pairs if not word.startswith("-") and previous not in _VALUED_OPTIONS]


def _is_named(loss: Loss, operands: list[str]) -> bool:
    """Whether `codex delete` named this thread or its parent. A name, unlike an id, cannot be checked, so it passes."""
    meta = as_object(next(rows(loss.before()), {}).get("payload"))
    family = (loss.place.session, meta.get("session_id"), meta.get("parent_thread_id"))
    return any(word in family or not _THREAD.fullmatch(word) for word in operands)


def _is_migration(loss: Loss) -> bool:
    if not loss.calls_kept or "ordinal" in next(rows(loss.before()), {}):
        return False
    return (
        "ordinal" in next(rows(loss.after()), {})
        and begins(_conversation(loss.after()), _conversation(loss.before()))
        and set(_replies(loss.before())) <= set(_replies(loss.after()))
    )


def _conversation(records: Iterable[bytes]) -> Iterator[object]:
    """What the model was told and what it said, without the fields that a migration adds or reorders."""
    for row in rows(records):
        item = as_object(row.get("payload"))
        if row.get("type") == "response_item" and item.get("type") in ("message", *CALLS, *OUTPUTS):
            said = [item.get(key) for key in ("type", "role", "name", "call_id", "arguments", "input")]
            action = as_object(item.get("action")).get("command")
            yield row.get("timestamp"), said, action, text_of(item.get("content")), text_of(item.get("output"))


def _replies(records: Iterable[bytes]) -> Iterator[int]:
    """Yields a hash of each reply shown to the user. Codex records these apart from the model's conversation."""
    for row in rows(records):
        event = as_object(row.get("payload")) if row.get("type") == "event_msg" else {}
        item = as_object(event.get("item"))
        if event.get("type") == "agent_message" and (text := text_of(event.get("message"))):
            yield hash(text)
        elif item.get("type") == "AgentMessage":
            yield hash(text_of(item.get("content")))


def _is_trim(loss: Loss) -> bool:
    """Past the limit, Codex drops the oldest prompts until four fifths of it are left."""
    limit = setting(loss, "history", "max_bytes")
    if loss.how == "deleted" or not loss.lost or not isinstance(limit, int) or not (loss.by_agent or loss.commands):
        return False
    masked_before, masked_after = loss.masked()
    masked_lost = max(masked_before - masked_after, 0)
    left = masked_after + sum(len(record) + 1 for record in loss.after())
    was_full = left + masked_lost + sum(len(record) + 1 for record in loss.lost) > limit
    no_more_than_needed = left + max(len(loss.lost[-1]) + 1, masked_lost) > limit * 4 // 5 > 0
    return was_full and no_more_than_needed and begins(loss.before(), loss.lost)
