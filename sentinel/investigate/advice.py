"""What to do about a finding."""

import shlex
from collections.abc import Iterator

from sentinel.model.findings import Severity
from sentinel.model.text import short_id
from sentinel.model.views import FindingView, Remark

LOSSES = ("transcript-deleted", "transcript-truncated", "transcript-rewritten")


def next_steps(finding: FindingView) -> list[Remark]:
    if finding.drill:
        return []
    session = _named(finding.sessions[0]) if finding.sessions else None
    steps = list(_own_steps(finding, session))
    if finding.severity is Severity.INFO:
        return steps
    if session:
        several = " ".join(map(_named, finding.sessions)) if len(finding.sessions) <= 5 else f"--kind {finding.kind}"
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


def _named(session: str) -> str:
    """An agent chose this name, and the command may be pasted into a shell."""
    return shlex.quote(short_id(session).removesuffix("…"))
