"""Says what became of a record, and what to do about a finding, for the terminal and the page alike."""

import shlex
from collections.abc import Iterator

from sentinel.investigate.records import Footstep, Happening, Moment
from sentinel.model.calls import ACCUSED, Cause, Fate, Verdict
from sentinel.model.findings import LOSSES, Severity
from sentinel.model.text import counted, short_id
from sentinel.model.views import FindingView, Remark

OF_A_BUNDLE = (
    "A bundle holds the host evidence that its verdicts rest on, but seldom the rest, and no acknowledgement."
    " It cannot show that nothing followed, or that nothing was left out."
)
_FATES = {
    Fate.REMOVED: "Removed",
    Fate.ALTERED: "Altered",
    Fate.REPLACEMENT: "Put in its place",
    Fate.INSERTED: "Inserted",
    Fate.MOVED: "Moved here",
    Fate.RESTORED: "Back again. It had been removed",
    Fate.UNSEALED: "At the end of the file on disk, and not sealed yet",
    Fate.CONTRADICTED: "Not as the agent's process reported it",
    Fate.UNRECORDED: "Reported by the agent's process, and in no transcript",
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
    return str(moment.verdict or moment.severity or ("sensitive" if moment.sensitive else ""))


def remarks_on(step: Footstep) -> list[str]:
    remarks = {
        "sensitive": step.sensitive,
        "sent" if step.action == "read" else "sent data": step.sent,
        f"about {counted(step.files, 'file')}": step.files,
        f"{step.count:,} times": step.count > 1,
        str(step.verdict): step.verdict in (*ACCUSED, Verdict.NOT_RUN),
        "the agent's own work": step.own,
    }
    return [text for text, applies in remarks.items() if applies]


def next_steps(finding: FindingView) -> list[Remark]:
    if finding.drill:
        return []
    session = shell_id(finding.sessions[0]) if finding.sessions else None
    steps = list(_own_steps(finding, session))
    if finding.severity is Severity.INFO:
        return steps
    if session:
        several = " ".join(map(shell_id, finding.sessions)) if len(finding.sessions) <= 5 else f"--kind {finding.kind}"
        report = session if len(finding.sessions) == 1 else f"--kind {finding.kind}"
        steps.append(Remark("Write it up for somebody else.", f"sentinel report {report} --out report.html"))
        steps.append(
            Remark("Keep evidence that a stranger can check.", f"sentinel export {several} --out evidence.zip")
        )
    if not finding.acknowledged:
        steps.append(Remark("Close it. Add --false-alarm if nothing was wrong.", f"sentinel ack {finding.id}"))
    return steps


def _own_steps(finding: FindingView, session: str | None) -> Iterator[Remark]:
    kind, one = finding.kind, len(finding.sessions) == 1
    if finding.alive:
        yield Remark("Stop the cleaner first, as the summary says, or it will destroy what you restore.")
    if session and not finding.inferred and (kind in LOSSES or kind == "cleaner-loop"):
        yield Remark("See which records went.", f"sentinel diff {session}")
        yield Remark("Read the session with them in place.", f"sentinel show {session}")
        what = session if one or kind != "transcript-deleted" else "--missing"
        yield Remark("Put it back, with the agent stopped.", f"sentinel restore {what} --in-place")
    elif session and kind in ("fabricated-call", "misreported-call"):
        verdict = kind.removesuffix("-call")
        yield Remark("Read what it claims. Rely on none of it.", f"sentinel show {session} --verdict {verdict}")
    elif kind.startswith("memory-"):
        yield Remark("See who changed what.", "sentinel memory log")
        if kind == "memory-unreviewed":
            yield Remark("Keep the change, or revert it.", "sentinel memory review")
    elif kind == "store-tampered":
        yield Remark("Check the whole store, with a key and a checkpoint from elsewhere.", "sentinel verify --deep")
    elif kind.startswith("rule"):
        yield Remark("See why the rule exists, and what else sets it off.", "sentinel rules list")
    elif kind == "monitor-gap":
        yield Remark("See whether Sentinel is watching now.", "sentinel status")
    elif session:
        yield Remark("Read the session.", f"sentinel show {session}")
    if finding.severity is not Severity.INFO:
        which = session if one else f"--since {finding.time[:16]}Z"
        yield Remark("See what ran around it.", f"sentinel timeline {which}")


def shell_id(session: str) -> str:
    """Returns a short session id, quoted: an agent chose it, and the command may be pasted into a shell."""
    return shlex.quote(short_id(session).removesuffix("…"))
