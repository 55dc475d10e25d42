"""The fields that every OCSF Detection Finding has, in exports and in alerts. See https://schema.ocsf.io."""

from typing import Any

from sentinel import __version__
from sentinel.model.clock import MILLISECOND, parse_time
from sentinel.model.findings import Severity

_VERSION = "1.8.0"
_SEVERITIES = {Severity.INFO: (1, "Informational"), Severity.WARNING: (3, "Medium"), Severity.CRITICAL: (5, "Critical")}
_ACTIVITIES = {"Create": 1, "Update": 2, "Close": 3}
_STATUSES = {"New": 1, "Suppressed": 3, "Resolved": 4}


def detection_finding(severity: Severity, activity: str, status: str, **metadata: object) -> dict[str, Any]:
    return {
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": 2004,
        "class_name": "Detection Finding",
        "activity_id": _ACTIVITIES[activity],
        "activity_name": activity,
        "type_uid": 200400 + _ACTIVITIES[activity],
        "severity_id": _SEVERITIES[severity][0],
        "severity": _SEVERITIES[severity][1],
        "status_id": _STATUSES[status],
        "status": status,
        "is_alert": severity is not Severity.INFO,
        "metadata": metadata_with(**metadata),
    }


def metadata_with(**more: object) -> dict[str, Any]:
    product = {"name": "Sentinel", "vendor_name": "Sentinel", "version": __version__}
    return {"version": _VERSION, "product": product, **more}


def milliseconds(time: str) -> int:
    return (parse_time(time) or 0) // MILLISECOND
