"""A row of the footprint as an OCSF File System Activity or Network Activity."""

import re
from typing import Any

from sentinel.investigate.records import Act, Footstep
from sentinel.model.ocsf import metadata_with, milliseconds

# The category and class, and the activity in that class. See https://schema.ocsf.io.
_CLASSES = {
    Act.READ: (1, 1001, 2, "Read"),
    Act.WRITE: (1, 1001, 3, "Update"),
    Act.DELETE: (1, 1001, 4, "Delete"),
    Act.CONNECT: (4, 4001, 1, "Open"),
}
_ENDPOINT = re.compile(
    r"(?:(?P<ip>[0-9]+(?:\.[0-9]+){3})|\[(?P<ip6>[^]]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
)
_OWN = ("agent", "session", "call", "source", "sensitive", "sent", "files", "verdict", "evidence")


def activity(step: Footstep, labels: list[str]) -> dict[str, Any]:
    category, kind, number, name = _CLASSES[step.action]
    event: dict[str, Any] = {
        "category_uid": category,
        "class_uid": kind,
        "activity_id": number,
        "activity_name": name,
        "type_uid": kind * 100 + number,
        "severity_id": 1,
        "time": milliseconds(step.time),
        "metadata": metadata_with(labels=labels),
        "message": f"{step.action} {step.target}",
        "unmapped": {field: value for field in _OWN if (value := getattr(step, field))},
    }
    if step.action is Act.CONNECT:
        return event | {"dst_endpoint": _endpoint(step.target)}
    return event | {
        "file": {"name": step.target.rpartition("/")[2], "path": step.target, "type_id": 2 if step.files else 0},
        "actor": {"app_name": step.by} | ({"process": {"pid": step.pid}} if step.pid else {}),
        "device": {"type_id": 0, "name": "the watched host"},
    }


def _endpoint(host: str) -> dict[str, Any]:
    if not (at := _ENDPOINT.fullmatch(host)):
        return {"name": host}
    fields = {"ip": at["ip"] or at["ip6"], "hostname": at["name"], "port": at["port"] and int(at["port"])}
    return {name: value for name, value in fields.items() if value}
