"""An alert as the fields of an OCSF Detection Finding. Like its words, they hold no transcript text.

An Incident Finding would need an assignee, which Sentinel does not have.
"""

import socket
from typing import Any

from sentinel.alerts.message import Alert, line_for, plain_id
from sentinel.model import clock
from sentinel.model.ocsf import detection_finding, milliseconds

_LISTED = 100


def ocsf_event(alert: Alert) -> dict[str, Any]:
    """Returns the alert's OCSF fields, except `message`, which is the alert's body."""
    host, now = socket.gethostname(), clock.now() // clock.MILLISECOND
    event = detection_finding(alert.severity, "Update" if alert.update else "Create", "New", profiles=["host"])
    event |= {"time": now, "device": {"hostname": host, "type_id": 0}}
    if not alert.about:
        return event | {"finding_info": {"uid": f"{host}/{now}", "title": alert.title}}
    incident, findings = alert.about.incident, alert.about.findings
    related = [
        {"uid": f"{each.id}@{each.raised}", "title": each.kind, "desc": line_for(each)} for each in findings[:_LISTED]
    ]
    info = {
        "uid": f"{host}/{incident.id}",
        "title": incident.title,
        "types": list(dict.fromkeys(each.kind for each in findings)),
        "first_seen_time": milliseconds(incident.first),
        "last_seen_time": milliseconds(incident.last),
        "related_events": related,
        "related_events_count": len(findings),
    }
    sessions = list(filter(None, map(plain_id, incident.sessions[:_LISTED])))
    own = {"incident": incident.id, "agent": incident.agent, "sessions": sessions, "drill": findings[0].drill}
    return event | {"finding_info": info, "unmapped": own}
