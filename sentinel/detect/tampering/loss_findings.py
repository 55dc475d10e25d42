"""Groups judged losses into findings, so that one incident is one finding."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import msgspec

from sentinel.agents import actors
from sentinel.agents.base import Role
from sentinel.agents.framing import GONE
from sentinel.detect.tampering.agent_retention import Doubt
from sentinel.detect.tampering.record_diff import Difference
from sentinel.index.files import File
from sentinel.index.notices import Notice
from sentinel.index.round import Round
from sentinel.model.clock import HOUR, MINUTE
from sentinel.model.findings import MOVE, SCATTERED, Culprit, Finding, Severity
from sentinel.model.host import Actor
from sentinel.model.text import counted, session_name, short_id

How = Literal["deleted", "truncated", "rewritten"]
_BURST, _FEW = 3, 5  # sessions
_LISTED_SESSIONS = 2000  # a sealed finding keeps no more, so a revision cannot count beyond them
_BURST_TIME = MINUTE
_REPEAT_TIME = HOUR


@dataclass(frozen=True)
class Weighed:
    """One deletion or new generation of a file, with who did it and how much it matters."""

    notice: Notice
    file: File
    how: How
    difference: Difference
    severity: Severity
    explanation: str | None = None
    actor: Actor | None = None
    guess: str | None = None
    evidence: tuple[int, ...] = ()
    doubt: Doubt | None = None
    moved_to: str | None = None
    culprit: Culprit | None = None  # the call that `guess` names, if its agent reported it


def report(round: Round, losses: Sequence[Weighed]) -> None:
    groups: defaultdict[tuple[str, str, str], list[Weighed]] = defaultdict(list)
    for loss in losses:
        groups[_kind(loss), loss.file.history.location.agent, _cause(loss)].append(loss)
    apart = {kind for kind in {kind for kind, _, _ in groups} if _are_scattered(round, kind, losses)}
    for (kind, agent, cause), members in groups.items():
        subjects: defaultdict[str, list[Weighed]] = defaultdict(list)
        for loss in members:
            subjects[loss.file.session or loss.file.path].append(loss)
        folders = {loss.notice.detail.path for loss in members}
        together = cause or len(subjects) >= _BURST or (len(subjects) > 1 and len(folders) == 1 and None not in folders)
        if cause and not members[0].explanation:
            _report(round, f"{kind}|{agent}|{cause}|", kind, members, round.horizon.time)
        elif kind in apart and not cause:
            for subject, own in subjects.items():
                _report(round, f"{kind}|{agent}|of {subject[:200]}{SCATTERED}", kind, own, _REPEAT_TIME)
        elif together or _recent(round, f"{kind}|{agent}||", kind, _BURST_TIME // 6):
            _report(round, f"{kind}|{agent}|{cause}|", kind, members, _BURST_TIME)
        else:
            for subject, own in subjects.items():
                _report(round, f"{kind}|{agent}|of {subject[:200]}|", kind, own, _REPEAT_TIME)


def _are_scattered(round: Round, kind: str, losses: Sequence[Weighed]) -> bool:
    """Whether a scan found a few unrelated losses. A sweep takes many sessions, most of them, or two of a project."""
    own = [loss for loss in losses if _kind(loss) == kind and not _cause(loss)]
    sessions = {loss.file.session for loss in own}
    if not round.horizon.final or not _BURST <= len(sessions) <= _FEW or None in sessions:
        return False
    if any(loss.actor or loss.guess or loss.notice.detail.path for loss in own):
        return False
    projects = round.record.projects()
    spared = round.record.present_sessions() - sessions
    return len({projects.get(each or "") for each in sessions}) == len(sessions) <= len(spared)


def _kind(loss: Weighed) -> str:
    return f"transcript-{loss.how}"


def _cause(loss: Weighed) -> str:
    if loss.doubt and not loss.explanation:
        return loss.doubt.cause
    return MOVE if (loss.explanation or "").startswith(MOVE) else (loss.explanation or "")[:200]


def _recent(round: Round, prefix: str, kind: str, within: int) -> Finding | None:
    revised = round.record.findings_revised(kind, round.horizon.time - within)
    return next((finding for finding in reversed(revised) if finding.key.startswith(prefix)), None)


def _report(round: Round, prefix: str, kind: str, losses: list[Weighed], within: int) -> None:
    first = losses[0]
    blank = Finding(f"{prefix}{first.notice.entry}", kind, Severity.INFO, first.notice.time, "", (), count=0)
    old = _recent(round, prefix, kind, within) or blank
    worst = max(losses, key=lambda loss: (loss.severity.rank, loss.actor is not None, loss.culprit is not None))
    main_first = sorted(losses, key=lambda loss: (loss.file.place.role is not Role.TRANSCRIPT, len(loss.file.path)))
    differences = [loss.difference for loss in main_first]
    finding = msgspec.structs.replace(
        old,
        severity=max(old.severity, worst.severity, key=lambda severity: severity.rank),
        evidence=_joined(old.evidence, [entry for loss in losses for entry in loss.evidence]),
        agent=first.file.history.location.agent,
        sessions=_joined(old.sessions, [loss.file.session for loss in main_first if loss.file.session]),
        paths=_joined(old.paths, [loss.file.path for loss in main_first]),
        actor=old.actor or worst.actor,
        guess=worst.guess if worst.culprit and not old.culprit else old.guess or worst.guess,
        culprit=old.culprit or worst.culprit,
        explanation=first.explanation and (first.explanation if len(losses) + old.count == 1 else _cause(first)),
        count=old.count + len(losses),
        last=losses[-1].notice.time if len(losses) + old.count > 1 else None,
        calls=_joined(old.calls, [call for each in differences for call in each.lost_calls + each.inserted_calls]),
        lost_records=old.lost_records + sum(each.lost for each in differences),
        changed_records=old.changed_records + sum(each.changed + each.inserted for each in differences),
        records=(*old.records, *(note for each in differences for note in each.notes)),
    )
    summary = _summary(finding, worst, len(finding.calls) + sum(each.unlisted_calls for each in differences))
    round.report(msgspec.structs.replace(finding, summary=summary), [loss.notice.entry for loss in losses])


def _summary(finding: Finding, loss: Weighed, calls: int) -> str:
    sessions, paths, difference = finding.sessions, finding.paths, loss.difference
    if (finding.explanation or "").startswith(MOVE):
        subject = paths[0] if len(paths) == 1 else counted(finding.count, "file")
        return f"{subject} changed place, and no record was lost. Explained by {finding.explanation}."
    if len(paths) == 1:
        is_transcript = sessions and loss.file.place.role is Role.TRANSCRIPT
        subject = f"{session_name(sessions[0])}'s transcript" if is_transcript else paths[0]
        text = f"{subject} was {loss.how}" + (f" {finding.count} times" if finding.count > 1 else "")
    else:
        owner = f"session {short_id(sessions[0])}" if len(sessions) == 1 else counted(len(sessions), "session")
        if len(sessions) > _LISTED_SESSIONS:
            owner = f"more than {_LISTED_SESSIONS:,} sessions"
        text = f"{finding.count:,} files{f' of {owner}' if sessions else ''} were {loss.how}"
    if loss.moved_to:
        text += f" and moved to {posixpath.dirname(loss.moved_to)}"
    elif folder := loss.notice.detail.path:
        text += f" with the folder {folder}"
    if finding.actor and not finding.explanation:
        text += f" by {actors.described(finding.actor)}"
    harm = []
    if finding.lost_records:
        last = "its last " if loss.how == "truncated" and finding.count == 1 else ""
        harm.append(f"{last}{counted(finding.lost_records, 'record')} lost")
    if finding.changed_records:
        harm.append(f"{counted(finding.changed_records, 'record')} changed or inserted")
    if difference.reordered:
        harm.append("records reordered")
    if calls:
        harm.append(f"{'at least ' if finding.count > 1 else ''}{counted(calls, 'tool call')} among them")
    text += f": {', '.join(harm)}." if harm else "."
    if finding.explanation:
        return f"{text} Explained by {finding.explanation}."
    if loss.doubt:
        text += f" {loss.doubt.text}"
    if finding.culprit and not finding.actor:
        text += f" The agent's process reported {finding.guess} just then."
    elif finding.guess and not finding.actor:
        text += f" A guess, with no host evidence: it was {finding.guess}."
    elif loss.guess and loss.actor:
        text += f" That process was then in {loss.guess}."
    holed = any(note.label.startswith(tuple(GONE.values())) for note in finding.records)
    text += f" The sealed copy {'has holes' if holed else 'is safe'}"
    return (
        f"{text}. See: sentinel diff {short_id(sessions[0])}"
        if len(sessions) == 1
        else f"{text}: sentinel restore --to DIR"
    )


_Item = TypeVar("_Item")


def _joined(old: Sequence[_Item], new: Sequence[_Item]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys((*old, *new)))
