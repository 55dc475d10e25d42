"""Puts together what the store and the daemon know, and says what that leaves open."""

import sqlite3
from collections.abc import Callable, Iterator

from sentinel.index import database
from sentinel.index.overview import Overview, overview
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.text import counted, text_of
from sentinel.model.views import Remark, State, StatusView
from sentinel.service import runs
from sentinel.service.requests import Live
from sentinel.service.store import Store


def unanswered(why: str) -> Live:
    return Live(
        pid=0,
        protection="user",
        sources=(),
        lag_bytes=0,
        unjudged_entries=0,
        looped=clock.now(),
        failures=(Remark(why),),
    )


def status(store: Store, ledger: Reader, index: Callable[[], sqlite3.Connection], live: Live | None) -> StatusView:
    tampered = live.tampered if live else None
    if database.fit(store.path, ledger) is database.Fit.FOREIGN:
        tampered = database.FOREIGN
    figures, started, size = overview(index()), runs.last_start(ledger), ledger.size()
    problems = [Remark(tampered, "sentinel verify --deep")] if tampered else []
    problems += (
        live.failures if live else [Remark("The daemon is not running, so nothing is being sealed.", "sentinel run")]
    )
    state: State = "ok"
    if tampered or figures.findings["critical"]:
        state = "critical"
    elif live and live.failures:
        state = "unknown"
    elif figures.findings["warning"] or problems:
        state = "warning"
    return StatusView(
        state=state,
        running=live is not None,
        protection=live.protection if live else "user",
        host_evidence=tuple(sorted({*figures.sources, *(live.sources if live else ())})),
        lag_bytes=live.lag_bytes if live else 0,
        findings=figures.findings,
        pid=(live.pid or None) if live else None,
        home=started.home if started else None,
        store=text_of(str(store.path)),
        entries=size,
        unjudged_entries=live.unjudged_entries if live else max(size - 1 - runs.last_heartbeat(ledger).judged, 0),
        last_sealed=clock.rfc3339(next(ledger.entries(size - 1, size)).time),
        agents=figures.agents,
        shell_calls=figures.shell_calls,
        covered_calls=figures.covered_calls,
        problems=tuple(problems),
        notes=(*(live.notes if live else ()), *_notes(figures, live)),
        next="sentinel findings" if any(figures.findings.values()) else next((each.fix for each in problems), None),
    )


def _notes(figures: Overview, live: Live | None) -> Iterator[Remark]:
    for agent, files, version in figures.unknown_shapes:
        yield Remark(
            f"{counted(files, 'transcript')} of {agent}{f' {version}' if version else ''} hold calls in a shape that"
            " this Sentinel does not know. They are sealed, but not listed or judged. Upgrade Sentinel."
        )
    for path, reason in figures.skips:
        yield Remark(f"{path} is not sealed: {reason}.")
    if figures.skipped > len(figures.skips):
        yield Remark(f"{counted(figures.skipped - len(figures.skips), 'more file')} cannot be sealed either.")
    if not (live.sources if live else figures.sources):
        yield Remark(
            "There is no host evidence, so fabricated calls cannot be detected.",
            "sentinel run --host-log /var/log/audit/audit.log",
        )
