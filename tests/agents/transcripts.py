"""Reads made-up transcripts, and stages losses, as the index and the detectors do."""

import json

from sentinel.agents import framing, reading
from sentinel.agents.base import Loss, Watched, merged_settings
from sentinel.agents.reading import speaker
from sentinel.detect.tampering.record_diff import compare
from sentinel.model.calls import Call, Result, Says
from sentinel.model.clock import parse_time
from sentinel.model.runs import Limits

STAMP = "2026-03-01T10:00:00.000Z"
LATER = "2026-03-01T10:05:00.000Z"
TIME = parse_time(STAMP)


def line(row):
    return row if isinstance(row, bytes) else json.dumps(row).encode()


def jsonl(rows):
    return b"".join(line(row) + b"\n" for row in rows)


def events(agent, rows, kind=object):
    """Memory goes through JSON after every record, as it does when the daemon restarts."""
    memory, found = {}, []
    for row in rows:
        found += agent.read(line(row), memory)
        memory = json.loads(json.dumps(memory, sort_keys=True))
    return [event for event in found if isinstance(event, kind)]


def read_file(agent, name, content):
    """Its events, and its problems."""
    memory, found, problems = {}, [], []
    for record in framing.records([content], agent, agent.place(name), Limits()):
        new, problem = reading.Reader(agent, memory).events(record)
        found += new
        problems += [problem] if problem else []
    return found, problems


def distinct_calls(found):
    return list({(call.id, call.tool, call.command): call for call in found if isinstance(call, Call)}.values())


def outcomes(agent, rows):
    """The last word on each call: its command or else its tool, its outcome and its statuses."""
    found = events(agent, rows)
    results = {each.call: (each.outcome, each.statuses) for each in found if isinstance(each, Result)}
    return [(call.command or call.tool, *results.get(call.id, (None, ()))) for call in distinct_calls(found)]


def explain(agent, name, before, after=None, *, age=0, by_agent=False, commands=(), files=None, time=0, **watched):
    """With no `after`, the file was deleted."""
    old, new = [line(row) for row in before], [line(row) for row in after or ()]
    difference = compare(lambda: iter(old), lambda: iter(new), agent, parsed=True)
    deleted = after is None
    loss = Loss(
        how="deleted" if deleted else "truncated" if old[: len(new)] == new else "rewritten",
        name=name,
        place=agent.place(name),
        age=age,
        calls=difference.calls,
        before=lambda: iter(old),
        after=lambda: iter(new),
        lost=() if deleted else difference.lost_records,
        added=() if deleted else difference.added_records,
        calls_kept=not (difference.lost_calls or difference.inserted_calls),
        by_agent=by_agent,
        commands=[command.split() for command in commands],
        settings=merged_settings(
            agent.retention.values(*each) or {} for each in (files or {}).items() if agent.retention
        ),
        time=time,
        watched=Watched(**watched),
    )
    return agent.explain(loss)


def parts_of(agent, name, content):
    place = agent.place(name)
    speech = speaker(agent, place.role)
    return [part for record in framing.records([content], agent, place, Limits()) for part in speech(record).parts]


def calls_spoken(agent, name, content):
    return [part.call for part in parts_of(agent, name, content) if part.says is Says.CALL]
