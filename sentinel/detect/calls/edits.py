"""Confirms file edits that start no process. The host sees them only in watched folders, and refutes none."""

import posixpath
from collections.abc import Iterator

from sentinel.agents.registry import agent_of_process
from sentinel.detect.calls.accounts import Accounts
from sentinel.detect.file_calls import FileCalls
from sentinel.detect.tampering import foreign_writes
from sentinel.index.attribution import TICK
from sentinel.index.file_events import Touched
from sentinel.index.host import key_of
from sentinel.index.record import Record
from sentinel.index.round import Round
from sentinel.index.workplaces import Act
from sentinel.model.calls import Judgement, Verdict
from sentinel.model.clock import MINUTE


def confirm(round: Round, start: int, end: int) -> None:
    """Confirms edits by the host's writes, one call to a write. Judged calls go first, to keep their writes."""
    record, taken = round.record, set[Touched]()
    if not record.touches.exist(start - MINUTE, end):
        return
    for act, digest, judged in record.workplaces.edits(start - MINUTE, end + MINUTE):
        if not (touches := _match(round, act, taken)):
            continue
        taken.update(touches)
        if not judged:
            events = tuple(filter(None, (record.lineage.event(each.entry, each.position) for each in touches)))
            files = "that file" if len(touches) == 1 else "those files"
            reason = f"the host saw the agent (pid {touches[0].pid}) write {files}"
            evidence = tuple(sorted({act.entry, *(each.entry for each in touches)}))
            session = act.session or ""
            round.shared(Accounts).by_host(
                Judgement(act.agent, session, act.id, digest, Verdict.CONFIRMED, reason, evidence, events=events)
            )
            foreign_writes.report_file_tool(round, act, touches)


def _match(round: Round, act: Act, taken: set[Touched]) -> list[Touched]:
    """Returns an unused write for each of the call's files, or an empty list if any file has none."""
    found: list[Touched] = []
    for path in act.paths:
        free = (touch for touch in _writes(round, act, path) if touch not in taken and touch not in found)
        if not (touch := next(free, None)):
            return []
        found.append(touch)
    return found


def _writes(round: Round, act: Act, path: str) -> Iterator[Touched]:
    record, calls = round.record, round.shared(FileCalls)
    names = calls.names_of(act, path)
    for leaf in sorted(set(map(posixpath.basename, names))):
        for touch in record.touches.named(leaf, act.start - TICK, act.end + TICK):
            # Claude Code writes through a folder's descriptor, so the host may know the name and not the folder.
            # The sealed file of the call's own path must then have changed too.
            unplaced = touch.path.startswith("/proc/self/fd/")
            same = record.has_changed(names, act.start - TICK) if unplaced else calls.local(touch.path) in names
            if same and _is_by_session(record, act, touch):
                yield touch


def _is_by_session(record: Record, act: Act, touch: Touched) -> bool:
    """Whether the writer is the call's agent, in no process that is known to serve only other sessions."""
    image = next(record.images_behind(touch), None)
    agent = image and agent_of_process(image.exec.exe, image.exec.argv)
    if not (image and agent and agent.name == act.agent and record.lineage.event(touch.entry, touch.position)):
        return False
    if writers := record.writers_of(act.agent, act.session or "", touch.time):
        return touch.pid in writers
    served = record.claims.sessions_of(key_of(image.exec))
    return act.session in served or not served
