"""The ways in which Gemini removes or rewrites its own files.

That Gemini's own process deleted a file is not enough: a shell can make it do so, by back-dating the session or by
planting a stub whose name ends like the session's.
"""

import re

from sentinel.agents.base import Loss, Retention, Role
from sentinel.agents.evidence import cut_turns, has_expired, rows, setting
from sentinel.agents.fields import Json, arguments_of, as_object, as_objects, as_text, text_of
from sentinel.agents.gemini_cli.calls import MASKED
from sentinel.agents.gemini_cli.records import is_prompt
from sentinel.model.clock import DAY, HOUR, MINUTE, duration, parse_time

_MACHINES = ("etc/gemini-cli", "Library/Application Support/GeminiCli")
RETENTION = Retention(
    keys=tuple(f"general.sessionRetention.{key}" for key in ("enabled", "maxAge", "maxCount")),
    user="settings.json",
    project=(".gemini/settings.json",),
    managed=tuple(f"{folder}/settings.json" for folder in _MACHINES),
    defaults=tuple(f"{folder}/system-defaults.json" for folder in _MACHINES),
    variables=("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"),
)
_DEFAULT_RETENTION = 30 * DAY
_SHORTEST_RETENTION = DAY  # the settings file is within a shell's reach too
_LEAVING = re.compile(r"/(quit|exit) +--delete *")
_BROWSING, _BROWSING_TIME = re.compile(r"/(resume|chat) *"), 10 * MINUTE
_PERIOD = re.compile(r"([0-9]{1,6})([hdwm])")
_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY, "m": 30 * DAY}


def explain(loss: Loss) -> str | None:
    if loss.place.role is Role.HISTORY:
        return None
    if loss.how == "deleted":
        return _deletion(loss)
    return _rewrite(loss) if loss.place.document else None


def _deletion(loss: Loss) -> str | None:
    if any(word.partition("=")[0] == "--delete-session" for argv in loss.commands for word in arguments_of(argv)):
        return "`gemini --delete-session`, run from outside any agent"
    if loss.watched.idle and _was_asked_for(loss):
        return "a deletion in Gemini's own interface"
    # A resume leaves a stub under the session's id, and removing that takes the outputs with it.
    if loss.place.role is Role.OUTPUT and (loss.by_agent or loss.watched.starting):
        return "Gemini's removal of a session's saved outputs, as when it resumes that session"
    is_transcript, present = loss.place.role is Role.TRANSCRIPT, loss.by_agent or bool(loss.commands)
    period, sweeps = _retention(loss), setting(loss, "general", "sessionRetention", "enabled") is not False
    if sweeps and has_expired(max(loss.age, _idle(loss) if is_transcript and present else 0), period):
        return f"Gemini's retention sweep of sessions unchanged for {duration(period)}"
    if is_transcript and _is_stub(loss):
        return "Gemini's removal of a session that held no prompt and no reply"
    if is_transcript and present and not any("projectHash" in row for row in rows(loss.before())):
        return "Gemini's removal of a file without a header, which it leaves when it runs in two terminals"
    count = setting(loss, "general", "sessionRetention", "maxCount")
    if sweeps and isinstance(count, int) and present and has_expired(loss.age, _SHORTEST_RETENTION):
        # The session that is starting counts too, and may have no file yet.
        is_surplus = loss.newer is None or loss.newer() >= count - 1
        return f"Gemini's retention limit of {count} sessions" if is_surplus else None
    return None


def _was_asked_for(loss: Loss) -> bool:
    """Whether the last logged slash command can delete this session. `/quit --delete` deletes only its own."""
    typed = loss.watched.typed()
    message, time = as_text(typed.get("message")) or "", parse_time(typed.get("timestamp")) or 0
    if _LEAVING.fullmatch(message):
        return str(typed.get("sessionId")).startswith(loss.place.session or "/")
    return bool(loss.commands and _BROWSING.fullmatch(message)) and loss.time - time < _BROWSING_TIME


def _retention(loss: Loss) -> int:
    period = _PERIOD.fullmatch(as_text(setting(loss, "general", "sessionRetention", "maxAge")) or "")
    return max(int(period[1]) * _UNITS[period[2]], _SHORTEST_RETENTION) if period else _DEFAULT_RETENTION


def _idle(loss: Loss) -> int:
    """Returns the time since the session's latest timestamp. A summary appended at a later start does not count.

    An appended record cannot lower the latest date, and a rewrite is a finding of its own.
    """
    latest = 0
    for row in rows(loss.before()):
        fields = as_object(row.get("$set")) or row
        latest = max(latest, *(parse_time(fields.get(key)) or 0 for key in ("timestamp", "lastUpdated", "startTime")))
    return loss.time - latest if latest else 0


def _is_stub(loss: Loss) -> bool:
    """Whether the session never had a prompt or a reply. Records that a rewind hid still count."""
    for row in rows(loss.before()):
        messages = [row, *as_objects((as_object(row.get("$set")) or row).get("messages"))]
        if not row or any(is_prompt(each) or _is_reply(each) for each in messages):
            return False
    return not loss.calls


def _is_reply(message: Json) -> bool:
    return message.get("type") == "gemini" and bool(text_of(message.get("content")).strip() or message.get("thoughts"))


def _rewrite(loss: Loss) -> str | None:
    """Explains a rewrite of the older format, a single JSON value that Gemini edits in place."""
    if cut := cut_turns(loss, is_prompt):
        prose = loss.commands and not any(row.get("toolCalls") for row in cut)
        return "Gemini's rewind to before a prompt" if loss.by_agent or prose else None
    masked = {str(row.get("id")): _without_results(row) for row in rows(loss.added) if MASKED in str(row)}
    lost = list(rows(loss.lost))
    if loss.by_agent and lost and all(masked.get(str(row.get("id"))) == _without_results(row) for row in lost):
        return "Gemini masking the output of old calls"
    return None


def _without_results(row: Json) -> list[Json]:
    return [{**call, "result": None} for call in as_objects(row.get("toolCalls"))]
