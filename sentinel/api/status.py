"""Builds the answer to `status` from the store and the daemon, with notes on what is not covered."""

import os
import shlex
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from sentinel.alerts import heartbeat, progress
from sentinel.api import root_exposure, upkeep_calendar, witness_status
from sentinel.api.incident_counts import count_open
from sentinel.api.requests import Live
from sentinel.config import installation
from sentinel.config.store import Store
from sentinel.index import database, listing
from sentinel.index.overview import Overview, overview
from sentinel.ledger import earlier_runs
from sentinel.ledger.reader import Reader
from sentinel.memory.status import memory_notes
from sentinel.model import clock
from sentinel.model.calls import confirmed_share
from sentinel.model.findings import Severity
from sentinel.model.runs import Started
from sentinel.model.text import byte_size, counted, path_of, text_of
from sentinel.model.views import FixedRemark, LastVerify, Remark, State, StatusView
from sentinel.replica.status import health
from sentinel.system import service_commands

LOW_DISK = 256 << 20
_SLOW_SECONDS, _STALE_SECONDS = 20, 60  # since the loop came round, which an idle one does every 10 s
_BEHIND_SECONDS, _BEHIND_BYTES = 10, 256 << 20
_ISOLATE = installation.isolate_command()


def unanswered(store: Store, why: str, fix: str | None = None) -> Live:
    return Live(
        pid=0, sources=(), lag_bytes=0, unjudged_entries=0, failures=(Remark(why, fix or restart_command(store)),)
    )


def shut_out(store: Store) -> StatusView:
    """All that the watched user can know of an isolated store whose daemon is down."""
    problem = Remark(
        "The daemon is not running, so nothing is being sealed, and only root can read the store.",
        restart_command(store),
    )
    log = Remark("If it does not stay up, its log says why.", service_commands.show_log(store.isolated_for))
    return unreadable(store, "warning", problem, running=False, notes=(log,) if store.unit else ())


def unreadable(
    store: Store, state: State, problem: Remark, *, running: bool, notes: tuple[Remark, ...] = ()
) -> StatusView:
    """The status of a store that could not be read."""
    return StatusView(
        state=state,
        running=running,
        protection=store.protection,
        findings=dict.fromkeys(map(str, Severity), 0),
        store=text_of(str(store.path)),
        problems=(problem,),
        notes=notes,
        next=problem.fix,
    )


def status(store: Store, ledger: Reader, index: Callable[[], sqlite3.Connection], live: Live | None) -> StatusView:
    tampered = live.tampered if live else None
    if database.fit(store.path, ledger) is database.Fit.FOREIGN:
        tampered = database.FOREIGN
    figures, started, size = overview(db := index()), earlier_runs.last_start(ledger), ledger.size()
    last_sealed, free = next(ledger.entries(size - 1, size)).time, shutil.disk_usage(store.path).free
    last_verify = calendar.last_verify if (calendar := upkeep_calendar.load(store)) else None
    # A damaged ledger ends a verify before it comes to the index, from which its finding could then be removed.
    if last_verify and last_verify.state == "tampered" and not listing.has_finding_of(db, "store-tampered"):
        tampered = tampered or last_verify.problem
    failures = [each for each in (live.failures if live else ()) if not (tampered and each.text.startswith(tampered))]
    if live and live.silent > _STALE_SECONDS:
        failures.append(
            Remark(f"The daemon is stuck: its last heartbeat was {live.silent:.0f} s ago.", restart_command(store))
        )
    problems = [*([Remark(tampered, "sentinel verify --deep")] if tampered else []), *failures]
    if not live:
        ago = clock.duration(clock.now() - last_sealed)
        problems.append(
            FixedRemark(f"The daemon is not running. Nothing has been sealed for {ago}.", restart_command(store))
        )
    problems += _behind(live) if live else ()
    if live and live.sensor_down:
        fix = _ISOLATE if store.isolated_for is None else service_commands.restart_part(store.isolated_for, "sensor")
        problems.append(Remark("The sensor is not running, so new calls cannot be checked.", fix))
    if free < LOW_DISK:
        text = f"The store's disk has {byte_size(free)} left. Sealing pauses when it is full."
        problems.append(Remark(text, f"df -h {shlex.quote(text_of(str(store.path)))}"))
    retry = (
        "sentinel notify" if store.isolated_for is None else service_commands.restart_part(store.isolated_for, "alerts")
    )
    problems += [
        Remark(text, retry)
        for text in (*progress.problems(store), *heartbeat.problems(progress.folder_for(store, ["urls"])))
    ]
    replica = health(store, ledger, live.replica if live else None, running=bool(live and live.pid))
    problems += replica.problems
    state: State = "warning" if figures.findings["warning"] or problems else "ok"
    if tampered or figures.findings["critical"]:
        state = "critical"
    elif failures:
        state = "unknown"
    witnesses, unwitnessed = (
        witness_status.witnesses(started, isolated=store.isolated_for is not None) if started else ((), [])
    )
    limits = _limits(store, figures, live, started.owner if started and live else None, witnessed=bool(witnesses))
    return StatusView(
        state=state,
        running=live is not None,
        protection=store.protection,
        host_evidence=tuple(sorted({*figures.sources, *(live.sources if live else ())})),
        witnesses=witnesses,
        lag_bytes=live.lag_bytes if live else 0,
        findings=figures.findings,
        incidents=count_open(db, store.path),
        live_host_evidence=live.sources if live else (),
        disk_free_bytes=free,
        pid=(live.pid or None) if live else None,
        home=started.home if started else None,
        store=text_of(str(store.path)),
        entries=size,
        unjudged_entries=live.unjudged_entries
        if live
        else max(size - 1 - earlier_runs.last_heartbeat(ledger).judged, 0),
        last_sealed=clock.rfc3339(last_sealed),
        agents=figures.agents,
        shell_calls=figures.shell_calls,
        confirmed_share=confirmed_share(figures.shell_calls),
        covered_calls=figures.covered_calls,
        last_verify=last_verify,
        replica=replica.view,
        problems=tuple(problems),
        notes=(
            *(live.notes if live else map(Remark, started.notes if started else ())),
            *_unverified(last_verify),
            *_unsealed(figures),
            *memory_notes(db, ledger),
            *replica.notes,
            *(unwitnessed if started and (live or _is_in_use(started)) else ()),
            *limits,
        ),
        next="sentinel incidents"
        if any(figures.findings.values())
        else next((each.fix for each in problems if each.fix), None),
    )


def _is_in_use(started: Started) -> bool:
    """Whether the watched home is in use, and is not a copy, in which there is nothing to connect."""
    return started.mode == "run" or path_of(started.home) == os.path.realpath(Path.home())


def _behind(live: Live) -> Iterator[Remark]:
    if live.sealing_seconds > _BEHIND_SECONDS or live.lag_bytes > _BEHIND_BYTES:
        size = f", with {byte_size(live.lag_bytes)} to go" if live.lag_bytes > 1 << 20 else ""
        yield Remark(f"Sealing is {live.sealing_seconds:.0f} s behind{size}. What is not sealed yet is not protected.")
    elif _SLOW_SECONDS < live.silent <= _STALE_SECONDS:
        yield Remark(f"Sealing has been held up for {live.silent:.0f} s. What is not sealed yet is not protected.")
    if live.judging_seconds > _BEHIND_SECONDS:
        yield Remark(f"Judging is {live.judging_seconds:.0f} s behind, so there may be findings to come.")


def _unverified(last: LastVerify | None) -> Iterator[Remark]:
    """Notes a scheduled verify that did not pass. A failure is also a finding, and that sets the state."""
    if last and last.problem:
        outcome = "failed" if last.state == "tampered" else "could not tell"
        yield Remark(f"The last scheduled verify {outcome}. {last.problem}", "sentinel verify")


def _unsealed(figures: Overview) -> Iterator[Remark]:
    yield from map(Remark, figures.unknown)
    for path, reason in figures.skips:
        yield Remark(f"{path} is not sealed: {reason}.")
    if figures.skipped > len(figures.skips):
        yield Remark(f"{counted(figures.skipped - len(figures.skips), 'more file')} cannot be sealed either.")


def _limits(
    store: Store, figures: Overview, live: Live | None, owner: int | None, *, witnessed: bool
) -> Iterator[Remark]:
    if not (live.sources if live else figures.sources):
        fix = "sudo sentinel scan --host-log /var/log/audit" if store.isolated_for else _ISOLATE
        if not live:
            fix = "sentinel scan --host-log /var/log/audit"
        if witnessed:
            yield FixedRemark(
                "There is no host evidence, so a stand-in program or an altered agent would pass unseen.", fix
            )
        else:
            text = "There is no host evidence and no witness, so fabricated calls cannot be detected."
            if figures.shell_calls["witnessed"]:
                text = "There is no host evidence, and no agent is connected now, so new calls cannot be checked."
            yield FixedRemark(text, "sentinel connect" if live else fix)
    if live and store.isolated_for is None:
        anchored = "Only checkpoints in the system's log" if live.service else "Nothing"
        anchored = "Only checkpoints outside it" if live.replica else anchored
        yield FixedRemark(f"{anchored} would show that an agent had rewritten the store.", _ISOLATE)
    if owner is not None:
        yield from root_exposure.exposures(owner)


def restart_command(store: Store) -> str:
    if store.isolated_for is not None:
        return service_commands.restart(store.isolated_for) or _ISOLATE
    installed = installation.locate(store.path, None)[1] is not None
    return (service_commands.restart(None) if installed else None) or "sentinel install"
