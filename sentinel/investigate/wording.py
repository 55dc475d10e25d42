"""Says what became of a record or a moment, for the terminal and the page alike."""

from sentinel.investigate.records import Happening, Moment
from sentinel.model.investigation import Cause, Fate

_FATES = {
    Fate.REMOVED: "Removed",
    Fate.ALTERED: "Altered",
    Fate.REPLACEMENT: "Put in its place",
    Fate.INSERTED: "Inserted",
    Fate.MOVED: "Moved here",
    Fate.RESTORED: "Back again. It had been removed",
    Fate.UNSEALED: "At the end of the file on disk, and not sealed yet",
}
_HOW = {"deleted": " with the whole file", "withdrawn": " from the agent's view by an appended record"}


def fate_in_words(fate: Fate, cause: Cause | None) -> str:
    if not cause:
        return f"{_FATES[fate]}."
    text = _FATES[fate] + (_HOW.get(cause.how, "") if fate in (Fate.REMOVED, Fate.RESTORED) else "")
    if not cause.time:
        return f"{text}, on disk. Sentinel has not sealed that change yet."
    text += f" by {cause.actor}" if cause.actor and not cause.explanation else ""
    text += f", seen {cause.time[:10]} {cause.time[11:19]}Z"
    text += f" (finding {cause.finding})." if cause.finding is not None else "."
    return text + (f" Explained by {cause.explanation}." if cause.explanation else "")


def state_of(moment: Moment) -> str:
    """A call's verdict, a finding's severity, or how a process ended."""
    if moment.kind is Happening.PROCESS:
        return "unrecorded" if moment.reason else "" if moment.status is None else f"exit {moment.status}"
    return str(moment.verdict or moment.severity or "")
