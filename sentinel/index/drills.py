"""Tells a drill's findings from real ones, by the sealed bytes alone."""

import posixpath

import msgspec

from sentinel.agents import drill
from sentinel.index.record import Record
from sentinel.model.findings import Finding, Severity
from sentinel.model.host import Process

_EXPLANATION = "a drill"


def marked(record: Record, finding: Finding) -> Finding:
    """The finding as `info`, if all that it concerns is one file that only ever held a drill's script."""
    harmless = len(finding.paths) == 1 and is_scripted(record, finding.paths[0])
    if harmless and finding.kind == "cleaner-loop":
        harmless = finding.actor is not None and aim_of(record, finding.actor.process) == finding.paths[0]
    earlier = record.finding(finding.key)
    if not harmless or (earlier and not earlier.drill):
        return msgspec.structs.replace(finding, drill=False)
    summary = f"Drill: {finding.summary.removeprefix('Drill: ')}"
    return msgspec.structs.replace(
        finding, severity=Severity.INFO, summary=summary, explanation=_EXPLANATION, drill=True
    )


def aim_of(record: Record, process: Process) -> str | None:
    """The drill's file, if the process is word for word the cleaner that a drill starts on it."""
    _, found, rest = "".join(process.argv[2:3]).partition(drill.FOLDER)
    path = found + rest[: rest.find(".jsonl")] + ".jsonl"
    if record.started and drill.session_at(path):
        return path if process.argv == drill.cleaner(posixpath.join(record.started.home, path)) else None
    return None


def is_scripted(record: Record, path: str) -> bool:
    session = drill.session_at(path)
    files = record.files_of(drill.AGENT, session) if session else []
    return bool(files) and all(
        file.path == path
        and generation.size <= drill.MAX_SIZE
        and drill.is_scripted(session or "", b"".join(record.chunks(file, number)))
        for file in files
        for number, generation in enumerate(file.history.generations, 1)
    )
