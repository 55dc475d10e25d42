"""The worker's memory detectors: new projects, authors and losses, unreviewed writes, vault checks and settings."""

import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path

import msgspec

from sentinel.agents.registry import agent_named
from sentinel.config.memory import MemorySettings
from sentinel.index.memory_changes import UNREVIEWED, Change
from sentinel.index.round import Round
from sentinel.ledger.reader import Reader
from sentinel.memory.history import versions
from sentinel.memory.history.agent_settings import SettingsHistory
from sentinel.memory.history.imports import Importers
from sentinel.memory.history.projects import Finder
from sentinel.memory.history.vaults import WatchedVaults
from sentinel.model.clock import DAY, MINUTE
from sentinel.model.entries import Kind, draft
from sentinel.model.erasure import MARK
from sentinel.model.errors import describe
from sentinel.model.findings import Finding, Severity
from sentinel.model.memory import VAULT, Checked, Policy
from sentinel.model.text import counted, path_of, short_id, shorten, text_of

_EXAMPLES = 3
_KNOWN = 50_000
_AFTER_A_FIX = 5 * MINUTE


def detectors(ledger: Reader) -> tuple[Callable[[Round], None], ...]:
    return Finder(), partial(_rule_on_versions, Importers()), _find_unreviewed, _Checks(ledger), SettingsHistory(ledger)


def _settings(policy: Policy) -> MemorySettings:
    return msgspec.convert(policy.memory, MemorySettings)


def _rule_on_versions(importers: Importers, round: Round) -> None:
    """Lines that moved to a newly imported file are not lost, so the ruling waits until that is sealed."""
    if not importers.find(round) and (policy := round.record.versions.policy):
        home = path_of(round.record.versions.home)
        versions.rule(round, _settings(policy), lambda base: not os.path.isdir(Path(home, path_of(base))))


class _Checks:
    """Checks each vault at upkeep, or daily in scans. A change is checked sooner in a scan, or if it may be a fix."""

    def __init__(self, ledger: Reader) -> None:
        self._ledger, self._vaults = ledger, WatchedVaults()

    def __call__(self, round: Round) -> None:
        sealed, horizon = round.record.versions, round.horizon
        if not sealed.policy or not round.record.started:
            return
        for vault in self._vaults.read(self._ledger, horizon.size).watched(sealed.policy.vault):
            entry, time, last = sealed.last_check(vault) or (0, 0, None)
            if entry < self._vaults.requests.get(vault, 0):
                time, last = 0, None
            stale = time > horizon.time or time < horizon.upkeep <= horizon.time
            due = 0 if not last or stale or (horizon.final and time + DAY <= horizon.time) else None
            is_of_vault = "v.entry > ? AND +f.agent = ? AND +f.base = ? LIMIT 1"
            if last and (horizon.final or last.new or last.failure) and sealed.select(is_of_vault, entry, VAULT, vault):
                due = 0 if horizon.final else time + _AFTER_A_FIX
            if due is None or due > horizon.time:
                round.wait(due)
            elif horizon.complete:
                folder = Path(path_of(sealed.home), path_of(vault))
                checked = _check(vault, folder, _settings(sealed.policy), round.record.started.owner, last)
                round.drafts.append(draft(Kind.MEMORY, checked))


def _check(vault: str, folder: Path, settings: MemorySettings, owner: int, last: Checked | None) -> Checked:
    from sentinel.memory.check import check_folder  # brings in the Markdown parser

    first = last is None or last.first or MARK in last.known  # an erasure took the hashes
    try:
        report = check_folder(folder, settings, owner)
    except Exception as error:  # The agent can write the vault, and nothing in it may stop the judging.
        failure = shorten(text_of(describe(error)), 500)
        return Checked(vault, known=last.known if last else (), failure=failure, first=first)
    found = [(sha256(each.key.encode(errors="replace")).hexdigest()[:12], each) for each in report.problems]
    known = {key for key, _ in found} if first or not last else set(last.known)
    new = [problem for key, problem in found if key not in known]
    examples = (f"{each.file}{f':{each.line}' if each.line else ''}: {each.message}" for each in new[:_EXAMPLES])
    return Checked(
        vault,
        report.score,
        len(found),
        known=tuple(sorted(known.intersection(key for key, _ in found)))[:_KNOWN],
        new=len(new),
        examples=tuple(shorten(each.encode(errors="replace").decode(), 300) for each in examples),
    )


def _find_unreviewed(round: Round) -> None:
    """Raises `memory-unreviewed`: one finding for all that a session wrote straight into memory."""
    changes, policy = round.record.changes, round.record.versions.policy
    if not policy or not changes.has_news(round.since):
        return
    sessions: defaultdict[tuple[str, str | None], list[Change]] = defaultdict(list)
    for change in changes.all():
        sessions[change.author.agent or "", change.author.session].append(change)
    for (agent, session), own in sessions.items():
        pending = [change for change in own if not change.decision]
        grave = pending and any(each.finding.severity is Severity.CRITICAL for each in changes.concerns(session))
        severity = max(policy.unreviewed, Severity.WARNING if grave else Severity.INFO, key=lambda each: each.rank)
        versions = sorted((each for change in own for each in change.versions), key=lambda each: each.entry)
        paths = tuple(dict.fromkeys(change.versions[0].path for change in pending or own))
        who = agent_named(agent).title if agent else "A writer that the sensor did not see"
        if session:
            who += f", in session {short_id(session)},"
        likely = "probably " if all(change.author.inferred for change in pending or own) else ""
        summary = f"{who} {likely}changed {paths[0] if len(paths) == 1 else counted(len(paths), 'memory file')}"
        if pending:
            warning = " That session has a critical finding." if grave else ""
            summary += f" without review.{warning} See: sentinel memory review"
        else:
            summary += ". A person has reviewed that."
        round.report(
            Finding(
                key=f"unreviewed:{agent}:{(session or '')[:200]}",
                kind=UNREVIEWED,
                severity=severity if pending else Severity.INFO,
                time=versions[0].time,
                summary=summary,
                evidence=tuple(each.entry for each in versions),
                agent=agent or None,
                sessions=(session,) if session else (),
                paths=paths,
                calls=tuple(dict.fromkeys(each.author.call for each in versions if each.author and each.author.call)),
                explanation=None if pending else "a person's review",
                count=len(versions),
                last=versions[-1].time if len(versions) > 1 else None,
            )
        )
