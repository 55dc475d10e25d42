"""Finds a process that keeps destroying transcripts."""

from collections import Counter
from hashlib import sha256

import msgspec

from sentinel.agents.base import Role
from sentinel.agents.registry import agent_named
from sentinel.detect import actors, drills
from sentinel.detect.round import Round
from sentinel.index.files import File
from sentinel.index.notices import Notice, What
from sentinel.model.clock import MINUTE, SECOND
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Actor
from sentinel.model.text import counted, session_name

_SETTLED = SECOND // 2  # a loop's forks have its arguments until they exec
_REPEATS = 3
_REPEAT_TIME = 10 * MINUTE
_KIND = "cleaner-loop"


def find(round: Round) -> None:
    found: dict[str, tuple[Actor, int]] = {}
    for entry, seen in round.record.bystanders_since(round.since):
        steady = [actor for actor in seen.actors if seen.time - (actor.process.started or 0) >= _SETTLED]
        suspects = _suspects(round, steady)
        above = {each.pid for actor in suspects for each in actor.ancestors}
        for actor in suspects:
            if actor.process.pid not in above:
                digest = sha256("\0".join(actor.process.argv).encode()).hexdigest()[:12]
                found[f"cleaner:{actor.process.pid}:{digest}"] = actor, entry
    for key, (actor, entry) in found.items():
        _named(round, key, actor, entry)
    if not found:
        _unnamed(round)


def _suspects(round: Round, candidates: list[Actor]) -> list[Actor]:
    from sentinel.detect import intent  # loads a parser, which most rounds never need

    bases = round.record.started.bases if round.record.started else ()
    folders = [f"{base.path}/{top}".rstrip("/") for base in bases for top in agent_named(base.agent).watched]
    aimed = intent.aim_pattern(folders)
    return [actor for actor in candidates if intent.is_cleaner(actor.process, aimed)]


def _named(round: Round, key: str, actor: Actor, entry: int) -> None:
    old = round.record.finding(key)
    started = (old.actor if old and old.actor else actor).process.started or 0
    strikes = _strikes(round, started - SECOND)
    if aim := drills.aim_of(round.record, actor.process):
        strikes = [strike for strike in strikes if strike[1].path == aim]
    if not strikes:
        return
    pid = actor.process.pid
    summary = (
        f"{actors.named(actor.process)} is a loop that destroys transcripts: {counted(len(strikes), 'loss')}"
        f" since it started. It was alive at the last of them. Stop it with: kill {pid}"
    )
    finding = _finding(key, summary, strikes)
    evidence = (old.evidence[0] if old else entry, *finding.evidence)
    round.report(msgspec.structs.replace(finding, actor=old.actor if old else actor, evidence=evidence))


def _unnamed(round: Round) -> None:
    """Only findings count here, since an agent's own rewrites repeat too."""
    since = round.horizon.time - _REPEAT_TIME
    if any(each.actor and not each.drill for each in round.record.findings_revised(_KIND, since)):
        return
    for kind in ("transcript-deleted", "transcript-truncated"):
        for finding in round.record.findings_revised(kind, since):
            if finding.severity is Severity.INFO or finding.inferred or finding.count < _REPEATS:
                continue
            strikes = [strike for strike in _strikes(round, finding.time) if strike[0].entry in finding.evidence]
            path, times = max(
                Counter(file.path for _, file in strikes).items(), key=lambda pair: pair[1], default=("", 0)
            )
            if times >= _REPEATS:
                own = [strike for strike in strikes if strike[1].path == path]
                summary = (
                    f"Something keeps destroying {session_name(own[0][1].session or path).lower()}'s transcript:"
                    f" {times} times so far. No running process could be tied to it."
                )
                round.report(_finding(f"cleaner:{finding.key}", summary, own))


def _strikes(round: Round, since: int) -> list[tuple[Notice, File]]:
    notices = round.record.losses_since(since)
    files = {number: round.record.file(number) for number in {each.file for each in notices} if number is not None}
    pairs = [(notice, files[notice.file]) for notice in notices if notice.file is not None]
    return [
        (notice, file) for notice, file in pairs if file.place.role is not Role.MEMORY or notice.what is What.DELETED
    ]


def _finding(key: str, summary: str, strikes: list[tuple[Notice, File]]) -> Finding:
    return Finding(
        *(key, _KIND, Severity.CRITICAL, strikes[0][0].time, summary),
        evidence=tuple(notice.entry for notice, _ in strikes),
        agent=strikes[0][1].history.location.agent,
        sessions=tuple(dict.fromkeys(file.session for _, file in strikes if file.session)),
        paths=tuple(dict.fromkeys(file.path for _, file in strikes)),
        count=len(strikes),
        last=strikes[-1][0].time,
    )
