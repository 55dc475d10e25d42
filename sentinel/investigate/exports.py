"""The timeline and the findings, as other tools read them."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable
from typing import IO, Any

import msgspec

from sentinel.investigate.records import Act, Footstep, Happening, Moment
from sentinel.model.clock import parse_time
from sentinel.model.ocsf import detection_finding, metadata_with, milliseconds
from sentinel.model.text import json_line, printable, shorten
from sentinel.model.views import FindingView, ProcessView

_DESCRIPTIONS = {
    Happening.PROMPT: "Prompt Recorded",
    Happening.CALL: "Tool Call Recorded",
    Happening.PROCESS: "Process Started",
    Happening.FILE: "File Changed",
    Happening.ACCESS: "File or Host Accessed",
    Happening.FINDING: "Finding",
    Happening.GAP: "Gap Began",
}
_COLUMNS = (
    "time end kind agent session text tool call verdict reason finding finding_kind severity pid ppid status path"
    " evidence"
).split()
_LATER_COLUMNS = ("action", "target", "source", "sensitive")  # after `redacted`, so that no column moves
_CELL = 32_000  # a spreadsheet spills a longer cell into the next row
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
# The category and class, and the activity in that class. See https://schema.ocsf.io.
_OCSF_CLASSES = {
    Act.READ: (1, 1001, 2, "Read"),
    Act.WRITE: (1, 1001, 3, "Update"),
    Act.DELETE: (1, 1001, 4, "Delete"),
    Act.CONNECT: (4, 4001, 1, "Open"),
}
_ENDPOINT = re.compile(
    r"(?:(?P<ip>[0-9]+(?:\.[0-9]+){3})|\[(?P<ip6>[^]]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
)
_UNMAPPED = ("agent", "session", "call", "source", "sensitive", "sent", "files", "verdict", "evidence")


def write(form: str, rows: Iterable[Any], out: IO[bytes], redacted: bool) -> int:
    """Writes the rows, and returns their count. `ocsf` takes findings or a footprint; other forms take moments."""
    lines: dict[str, Callable[[Any, bool], bytes]] = {"timesketch": _timesketch, "csv": _spreadsheet, "ocsf": _ocsf}
    if form == "csv":
        out.write(codecs.BOM_UTF8)  # without the mark, Excel does not read UTF-8
        out.write(_row([*_COLUMNS, "redacted", *_LATER_COLUMNS]))
    count = 0
    for row in rows:
        out.write((_ocsf_activity if isinstance(row, Footstep) else lines[form])(row, redacted))
        count += 1
    return count


def _timesketch(moment: Moment, redacted: bool) -> bytes:
    fields = {name: value for name, value in msgspec.to_builtins(moment).items() if value not in (None, ())}
    del fields["time"], fields["text"]
    if "source" in fields:  # Timesketch has a field of that name
        fields["account"] = fields.pop("source")
    row = {
        "message": f"{moment.tool}: {moment.text}" if moment.tool else moment.text,
        "datetime": moment.time.replace("Z", "+00:00"),
        "timestamp": parse_time(moment.time),
        "timestamp_desc": _DESCRIPTIONS[moment.kind],
        "data_type": f"sentinel:{moment.kind}",
    }
    return json_line(row | fields | {"redacted": redacted})


def _spreadsheet(moment: Moment, redacted: bool) -> bytes:
    first, later = ([getattr(moment, name) for name in names] for names in (_COLUMNS, _LATER_COLUMNS))
    return _row([*first, "yes" if redacted else "no", *later])


def _ocsf(found: FindingView, redacted: bool) -> bytes:
    """Returns a finding as an OCSF Detection Finding."""
    ack = found.acknowledged
    status = "New" if not ack else "Suppressed" if ack.false_alarm else "Resolved"
    labels = ["redacted" if redacted else "exact"]
    evidence: list[dict[str, Any]] = [{"file": _file(path)} for path in found.paths]
    if found.actor:
        evidence.append({"process": _process([found.actor, *found.actor.ancestors[:8]])})
    own = ("agent", "sessions", "calls", "commands", "evidence", "explanation", "lost_records", "changed_records")
    event = detection_finding(found.severity, "Close" if ack else "Create", status, labels=labels) | {
        "time": milliseconds(found.time),
        "message": found.summary,
        "count": max(found.count, 1),
        "finding_info": {
            "uid": f"{found.id}@{found.raised}",
            "title": found.kind,
            "desc": found.summary,
            "types": [found.kind],
            "created_time": milliseconds(found.raised),
            "first_seen_time": milliseconds(found.time),
            "last_seen_time": milliseconds(found.last or found.time),
        },
        "evidences": evidence,
        "unmapped": {"id": found.id} | {name: value for name in own if (value := getattr(found, name))},
    }
    return json_line({name: value for name, value in event.items() if value != []})


def _file(path: str) -> dict[str, Any]:
    return {"name": path.rpartition("/")[2], "path": path, "type_id": 1}


def _process(chain: list[ProcessView]) -> dict[str, Any]:
    own, *above = chain
    return {"pid": own.pid, "cmd_line": " ".join(own.argv)} | ({"parent_process": _process(above)} if above else {})


def _row(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(_cell, values))
    return text.getvalue().encode()


def _cell(value: object) -> str:
    """Formats a value as a one-line cell. A leading apostrophe keeps a spreadsheet from reading it as a formula."""
    text = " ".join(map(str, value)) if isinstance(value, tuple) else "" if value is None else str(value)
    text = shorten(printable(text), _CELL)
    return f"'{text}" if isinstance(value, str) and text.lstrip().startswith(_FORMULA) else text


def _ocsf_activity(step: Footstep, redacted: bool) -> bytes:
    """A row of the footprint as an OCSF File System Activity or Network Activity."""
    category, kind, number, name = _OCSF_CLASSES[step.action]
    event: dict[str, Any] = {
        "category_uid": category,
        "class_uid": kind,
        "activity_id": number,
        "activity_name": name,
        "type_uid": kind * 100 + number,
        "severity_id": 1,
        "time": milliseconds(step.time),
        "metadata": metadata_with(labels=["redacted" if redacted else "exact"]),
        "message": f"{step.action} {step.target}",
        "unmapped": {field: value for field in _UNMAPPED if (value := getattr(step, field))},
    }
    if step.action is Act.CONNECT:
        return json_line(event | {"dst_endpoint": _endpoint(step.target)})
    event |= {
        "file": {"name": step.target.rpartition("/")[2], "path": step.target, "type_id": 2 if step.files else 0},
        "actor": {"app_name": step.by} | ({"process": {"pid": step.pid}} if step.pid else {}),
        "device": {"type_id": 0, "name": "the watched host"},
    }
    return json_line(event)


def _endpoint(host: str) -> dict[str, Any]:
    if not (at := _ENDPOINT.fullmatch(host)):
        return {"name": host}
    fields = {"ip": at["ip"] or at["ip6"], "hostname": at["name"], "port": at["port"] and int(at["port"])}
    return {name: value for name, value in fields.items() if value}
