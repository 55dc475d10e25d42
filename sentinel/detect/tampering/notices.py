"""Turns each notice in the index into findings, once it has had time to settle."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec

from sentinel.detect.tampering import clear_losses, loss_findings, losses
from sentinel.detect.tampering.loss_findings import Weighed
from sentinel.detect.tampering.witnessed_changes import WitnessedChanges
from sentinel.index import failures
from sentinel.index.files import File
from sentinel.index.notices import Notice, What
from sentinel.index.round import Round
from sentinel.model.clock import HOUR, SECOND, duration, readable
from sentinel.model.findings import Finding, Severity
from sentinel.model.runs import PROMOTION, ROLLED_BACK
from sentinel.model.text import counted, session_name, short_id

BATCH = 2000
# A rewrite in place is a cut and then a write, a move may be a copy and then a deletion, and audit lags a little.
_QUIET = SECOND
_LONGEST_WAIT = 2_500_000
_LOOK_TIME = SECOND // 10


Weigh = Callable[[Round, Sequence[Notice]], list[tuple[Notice, Weighed | None]]]  # it may leave some for later
_REPEAT_TIME = HOUR
_DOWN = {
    "stopped": "it had been stopped",
    "killed": "it was killed, or crashed",
    "rebooted": "the machine was restarted",
    "scanned": "only single scans had run",
}


def weigh_all(round: Round, lost: Sequence[Notice]) -> list[tuple[Notice, Weighed | None]]:
    return [(notice, losses.weigh(round, notice)) for notice in lost]


def rule(round: Round, weigh: Weigh = weigh_all) -> None:
    waiting = round.record.unruled(BATCH)
    lost = [notice for notice in waiting if notice.what in (What.DELETED, What.SUPERSEDED)]
    if _awaits_bystanders(round, lost):
        lost = []
    ripe = _ripe(round, lost)
    if not ripe and clear_losses.are_worth_weighing(round, lost) and not _awaits_export(round, lost):
        early = [loss for _, loss in weigh(round, lost) if loss]
        loss_findings.report(round, clear_losses.ready_to_report(round, early))
    weighed = weigh(round, ripe)
    loss_findings.report(round, [loss for _, loss in weighed if loss])
    round.report(None, [notice.entry for notice, loss in weighed if not loss])

    by_what: defaultdict[What, list[Notice]] = defaultdict(list)
    for notice in waiting:
        by_what[notice.what].append(notice)
    # A ruling covers all the notices of its entry, and a deletion's may also tell of the file's last record.
    unweighed = {notice.entry for what in (What.DELETED, What.SUPERSEDED) for notice in by_what[what]}
    for what, report in REPORTERS.items():
        if by_what[what]:
            report(round, by_what[what])
            round.report(None, [notice.entry for notice in by_what[what] if notice.entry not in unweighed])


def _ripe(round: Round, lost: list[Notice]) -> list[Notice]:
    horizon = round.horizon
    if half_read := set(horizon.half_read):  # what is yet to be sealed would be taken for lost
        ready = [n for n in lost if n.file and round.record.file(n.file).history.stream not in half_read]
        round.wait(horizon.time + _QUIET if len(ready) < len(lost) else None)
        lost = ready
    if not lost or horizon.final:
        return lost
    quiet, overdue = lost[-1].time + (2 if _awaits_export(round, lost) else 1) * _QUIET, lost[0].time + _LONGEST_WAIT
    if horizon.time >= quiet or horizon.time < lost[0].time - _QUIET:  # the second: the clock was set back
        return lost
    round.wait(quiet if horizon.time >= overdue else min(quiet, overdue))
    return [each for each in lost if each.time + _QUIET <= horizon.time] if horizon.time >= overdue else []


def _awaits_bystanders(round: Round, lost: list[Notice]) -> bool:
    """Whether to wait for the process list, which explains most housekeeping and is slow on a busy machine."""
    horizon = round.horizon
    if lost and horizon.lacks_bystanders and not horizon.final and 0 <= horizon.time - lost[0].time < _LONGEST_WAIT:
        round.wait(horizon.time + _LOOK_TIME)
        return True
    return False


def _awaits_export(round: Round, lost: list[Notice]) -> bool:
    """Whether an agent has lately exported its logs, which tell of a running call a second late."""
    return round.record.witnesses.has_exported(lost[0].time - _REPEAT_TIME)


def _damaged(round: Round, notices: list[Notice]) -> None:
    for notice in notices:
        file = _file(round, notice)
        summary = (
            f"{file.path} holds {notice.detail.text} at line {notice.detail.line:,}. Its bytes are sealed, and"
            " every whole record in it was read."
        )
        round.report(_on_file(f"damaged:{file.id}:{notice.detail.text}", "transcript-damaged", notice, file, summary))


def _broken_chain(round: Round, notices: list[Notice]) -> None:
    for notice in notices:
        file = _file(round, notice)
        if file.grown < round.record.first_start():
            summary = (
                f"Inferred: {file.path} refers to {counted(notice.detail.count, 'record')} that it did not hold when"
                " Sentinel first saw it. A retraction or a crash also leaves such a gap."
            )
            finding = _on_file(f"chain:{file.id}", "transcript-rewritten", notice, file, summary)
            round.report(msgspec.structs.replace(finding, inferred=True, lost_records=notice.detail.count))


def _withdrawn(round: Round, notices: list[Notice]) -> None:
    by_key: dict[str, Finding] = {}
    hidden: dict[str, dict[str, None]] = {}  # each finding's calls, in order
    evidence: dict[str, list[int]] = {}
    for notice in notices:
        file, explanation, calls = _file(round, notice), notice.detail.text, notice.detail.calls
        if not calls and not explanation:
            continue
        changes = round.shared(WitnessedChanges)
        against = changes.against_an_edit(file, notice.time) if calls else None
        culprit = None if against is None or isinstance(against, str) else changes.named(against)
        explanation = None if against else explanation
        key = f"withdrawn:{file.id}:{explanation or ''}"
        old = by_key.get(key) or round.record.finding(key)
        if key not in by_key:
            hidden[key], evidence[key] = dict.fromkeys(old.calls if old else ()), [*(old.evidence if old else ())]
        hidden[key] |= dict.fromkeys(calls)
        evidence[key].append(notice.entry)
        session = file.session or file.path
        summary = f"{session_name(session)} had its history edited by an appended record (line {notice.detail.line:,})"
        summary += f", which hides or alters {counted(len(hidden[key]), 'tool call')}." if hidden[key] else "."
        if against:
            summary += f" Call {culprit.call} named a transcript just then." if culprit else f" {against}"
        summary += f" Explained by {explanation}." if explanation else f" See: sentinel diff {short_id(session)}"
        by_key[key] = msgspec.structs.replace(
            old or _on_file(key, "transcript-rewritten", notice, file, summary),
            summary=summary,
            severity=Severity.INFO if explanation else Severity.WARNING,
            explanation=explanation,
            culprit=(old and old.culprit) or culprit,
            count=old.count + 1 if old else 1,
        )
    for key, finding in by_key.items():
        round.report(msgspec.structs.replace(finding, calls=tuple(hidden[key]), evidence=tuple(evidence[key])))


def _skipped(round: Round, notices: list[Notice]) -> None:
    for notice in {notice.detail.path: notice for notice in notices}.values():
        path, reason = notice.detail.path or "", notice.detail.text
        key = f"blind:{path}"
        old = round.record.finding(key)
        if reason:
            summary = f"Sentinel cannot follow {path}: {reason}. What is written there is not being sealed."
        else:
            summary = f"For a time Sentinel could not follow {path}. It can again, and has compared it with its copy."
        severity = Severity.WARNING if reason else Severity.INFO
        evidence = (*(old.evidence if old else ()), notice.entry)
        time = old.time if old else notice.time
        round.report(Finding(key, "monitor-gap", severity, time, summary, evidence, notice.detail.agent, paths=(path,)))


def _restarted(round: Round, notices: list[Notice]) -> None:
    """Reports the times when the daemon was down. Only a kill is a warning: a logout or shutdown stops it cleanly."""
    recent = round.record.findings_revised("monitor-gap", round.horizon.time - _REPEAT_TIME)
    kills = next((finding for finding in reversed(recent) if finding.key.startswith("killed:")), None)
    for notice in notices:
        since, how = notice.detail.since, notice.detail.text or "stopped"
        summary = (
            f"Sentinel was not watching for up to {duration(notice.time - since)}, from {readable(since)}:"
            f" {_DOWN[how]}. Files were compared afterwards; what was both written and removed in that time cannot"
            " be known."
        )
        severity = Severity.WARNING if how == "killed" else Severity.INFO
        finding = Finding(
            f"{how}:{notice.entry}", "monitor-gap", severity, since, summary, (notice.entry,), last=notice.time
        )
        if how != "killed":
            round.report(finding)
        elif kills is None:
            kills = finding
        elif notice.entry not in kills.evidence:
            summary = f"{kills.count + 1} times since {readable(kills.time)}, the last being this. {summary}"
            evidence = (notice.entry, *kills.evidence)
            kills = msgspec.structs.replace(
                kills, summary=summary, evidence=evidence, count=kills.count + 1, last=notice.time
            )
    round.report(kills)


def _new_log(round: Round, notices: list[Notice]) -> None:
    for notice in notices:
        if notice.detail.text not in (PROMOTION, ROLLED_BACK):  # the first is no fault; the second has its finding
            summary = f"The store went on with a new key, because {notice.detail.text}. Run: sentinel verify --deep"
            key = f"log:{notice.entry}"
            round.report(Finding(key, "store-tampered", Severity.WARNING, notice.time, summary, (notice.entry,)))


def _enrolled(round: Round, notices: list[Notice]) -> None:
    for notice in notices:
        replaced = bool(notice.detail.count)
        what = "The operator key was replaced" if replaced else "An operator key was enrolled"
        summary = f"{what} by {notice.detail.text}. Whoever holds it can acknowledge findings."
        severity = Severity.WARNING if replaced else Severity.INFO
        round.report(
            Finding(f"enrolled:{notice.entry}", "operator-key", severity, notice.time, summary, (notice.entry,))
        )


def _unindexed(round: Round, notices: list[Notice]) -> None:
    old, last = round.record.finding(failures.FINDING_KEY), notices[-1]
    count = len(notices) + (old.count if old else 0)
    summary = (
        f"Sentinel failed to read {count:,} of its ledger's entries, the last being {last.entry} ({last.detail.text})."
        " They are sealed, but what they hold is not judged or listed. All others are. This is a bug: please report it."
    )
    evidence = (*(old.evidence if old else ()), *(notice.entry for notice in notices))[-100:]
    time = old.time if old else notices[0].time
    round.report(Finding(failures.FINDING_KEY, "monitor-gap", Severity.WARNING, time, summary, evidence, count=count))


def _file(round: Round, notice: Notice) -> File:
    assert notice.file is not None
    return round.record.file(notice.file)


def _on_file(key: str, kind: str, notice: Notice, file: File, summary: str) -> Finding:
    sessions = (file.session,) if file.session else ()
    agent = file.history.location.agent
    return Finding(key, kind, Severity.INFO, notice.time, summary, (notice.entry,), agent, sessions, (file.path,))


REPORTERS: dict[What, Callable[[Round, list[Notice]], None]] = {
    What.DAMAGED: _damaged,
    What.BROKEN_CHAIN: _broken_chain,
    What.WITHDRAWN: _withdrawn,
    What.SKIPPED: _skipped,
    What.RESTARTED: _restarted,
    What.NEW_LOG: _new_log,
    What.ENROLLED: _enrolled,
    What.UNINDEXED: _unindexed,
}
