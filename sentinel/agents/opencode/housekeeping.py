"""The ways in which OpenCode changes its rows.

The host cannot say which process changed a row, so all of this rests on content and on the commands that were running.
"""

from collections.abc import Iterable

from sentinel.agents.base import Loss
from sentinel.agents.evidence import rows
from sentinel.agents.fields import Json, arguments_of, as_object, as_text, try_object
from sentinel.agents.opencode.records import ARRIVING, kind_of, tools_of

_PROGRESS = "OpenCode completing rows that were unfinished"


def explain(loss: Loss) -> str | None:
    if loss.how == "deleted":
        return _deletion(loss)
    old, new = _Session(rows(loss.before())), _Session(rows(loss.after()))
    removed = [identity for identity in old.order if identity not in new.open and identity not in old.notes]
    changed = [row for row in rows(loss.lost) if str(row.get("id")) in new.open or not row]
    added = {str(row.get("id")): row for row in rows(loss.added)}
    if not all(_may_become(row, added.get(str(row.get("id")), {}), old) for row in changed):
        return None
    if not all(_may_appear(row, old, new) for identity, row in added.items() if identity not in old.open):
        return None
    if [each for each in new.order if each in old.open] != [each for each in old.order if each in new.open]:
        return None
    if not removed:
        return _PROGRESS
    # An undo first marks the session with a message. The next prompt removes that message and all that follows it.
    marked = old.undone_from in removed[:1] and removed == old.order[-len(removed) :]
    if marked and loss.commands and not old.running:
        return "OpenCode's undo, which had marked these messages beforehand"
    # The undo mark may have come and gone between two readings. An undo never begins within a reply.
    prompt = next((row for row in rows(loss.lost) if str(row.get("id")) == removed[0]), {})
    speaker = kind_of(prompt) if prompt.get("type") == "session_message" else as_object(prompt.get("data")).get("role")
    whole_turns = speaker == "user" and removed == old.order[-len(removed) :]
    return "OpenCode's undo" if loss.by_agent and (marked or whole_turns) and not old.running else None


class _Session:
    """The order of a session's rows, and which of them OpenCode has yet to finish."""

    def __init__(self, lines: Iterable[Json]) -> None:
        self.open: dict[str, bool] = {}
        self.undone_from: str | None = None
        self.last_message: str | None = None
        self.running = False
        self.notes: set[str] = set()  # rows that note a switch of model or agent, before the first message
        for row in lines:
            identity, data = str(row.get("id")), as_object(row.get("data"))
            if row.get("type") == "session":
                mark = try_object(as_text(row.get("revert")))
                self.undone_from = as_text(mark.get("partID")) or as_text(mark.get("messageID"))
                self.open[identity] = False
            elif row.get("type") == "session_message":
                statuses = [
                    data.get("status"),
                    *(as_object(each.get("state")).get("status") for each in tools_of(data)),
                ]
                replying = kind_of(row) == "assistant" and "completed" not in as_object(data.get("time"))
                self.open[identity] = replying or any(each in (*ARRIVING, "running") for each in statuses)
                self.running |= "running" in statuses
                self.notes |= set() if kind_of(row) else {identity}
            elif row.get("type") != "part":
                self.last_message = identity
                self.open[identity] = data.get("role") != "user" and "completed" not in as_object(data.get("time"))
            elif data.get("type") == "tool":
                status = as_object(data.get("state")).get("status")
                self.open[identity] = status in ("pending", "running")
                self.running |= status == "running"
            else:
                times = as_object(data.get("time"))  # a file of `storage/` has a part without its message
                self.open[identity] = self.open.get(str(row.get("message")), "start" in times and "end" not in times)
        self.order = list(self.open)
        self.positions = {identity: number for number, identity in enumerate(self.order)}


def _may_become(old: Json, new: Json, session: _Session) -> bool:
    if not old or (old.get("type"), old.get("message")) != (new.get("type"), new.get("message")):
        return False
    if old.get("type") == "session":
        return all(old.get(key) == new.get(key) for key in ("parent_id", "time_created"))
    was, now = as_object(old.get("data")), as_object(new.get("data"))
    if old.get("type") == "session_message":
        same_kind = old.get("kind") in (None, new.get("kind")) and new.get("copy") in (None, old.get("copy"))
        return same_kind and (
            _completes(was, now) if session.open.get(str(old.get("id"))) else _said(was) == _said(now)
        )
    if session.open.get(str(old.get("id"))):
        return as_object(was.get("state")).get("status") != "running" or _asked(was) == _asked(now)
    return _without_marks(was) == _without_marks(now)


def _completes(was: Json, now: Json) -> bool:
    """Whether a reply's row in OpenCode 2 only progressed: ended calls are unchanged, running ones keep their input."""
    later = iter(tools_of(now))
    for tool in tools_of(was):
        status = as_object(tool.get("state")).get("status")
        if status not in ARRIVING:
            fixed = _request if status == "running" else dict
            if not any(fixed(each) == fixed(tool) for each in later):
                return False
    return was.get("command") == now.get("command")


def _request(tool: Json) -> Json:
    return {"id": tool.get("id"), "name": tool.get("name"), "input": as_object(tool.get("state")).get("input")}


def _said(data: Json) -> Json:
    return {name: value for name, value in data.items() if name not in ("cost", "tokens", "snapshot")}


def _may_appear(row: Json, old: _Session, new: _Session) -> bool:
    """A prompt may be queued while a reply is being written, so that reply's parts need not come last."""
    if row.get("type") == "part":
        owner = str(row.get("message"))
        is_prose = as_object(row.get("data")).get("type") != "tool"
        return old.open.get(owner, owner in new.open) or (is_prose and owner == old.last_message)
    last_kept = next((each for each in reversed(old.order) if each in new.open), None)
    return bool(row) and new.positions[str(row.get("id"))] > new.positions.get(last_kept or "", -1)


def _asked(part: Json) -> tuple[object, ...]:
    return part.get("tool"), part.get("callID"), as_object(as_object(part.get("state")).get("input")).get("command")


def _without_marks(data: Json) -> Json:
    """Pruning marks an old result as hidden from the model, and leaves it in place."""
    state = as_object(data.get("state"))
    return {**data, "state": {**state, "time": {**as_object(state.get("time")), "compacted": None}}}


def _deletion(loss: Loss) -> str | None:
    if loss.watched.deleting and loss.watched.idle:
        return "a deletion that OpenCode reported"
    lines = rows(loss.before())
    header = next(lines, {})
    for argv in loss.commands:
        words = [word for word in arguments_of(argv) if not word.startswith("-")]
        if words[:2] == ["session", "delete"] and {loss.place.session, as_text(header.get("parent_id"))} & set(words):
            return "`opencode session delete`, run from outside any agent"
    is_empty = not loss.place.document and next(lines, None) is None
    return "the removal of a session that held no message" if is_empty else None
