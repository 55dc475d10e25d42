"""The words of an alert. It leaves the store, so it is built from Sentinel's own words and holds no transcript text."""

import re
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sentinel.agents.fields import PREFIXED_SESSION_ID
from sentinel.model.findings import Severity
from sentinel.model.text import counted, short_id
from sentinel.model.views import AlertView, FindingView

_ID = re.compile(rf"[0-9a-f-]+|{PREFIXED_SESSION_ID}", re.ASCII)

_WHAT = {
    "transcript-deleted": "A transcript was deleted",
    "transcript-truncated": "A transcript was cut short",
    "transcript-rewritten": "A transcript was rewritten",
    "foreign-write": "Something other than the agent wrote to a transcript",
    "cleaner-loop": "Something keeps destroying transcripts, or is set up to",
    "recording-off": "An agent is working and writing no transcript",
    "fabricated-call": "A transcript records a call that never ran",
    "misreported-call": "A call did not go as its transcript says",
    "unrecorded-command": "An agent ran a command that no transcript has",
    "store-tampered": "Sentinel's own store was changed",
    "monitor-gap": "Sentinel was not watching",
    "rule-match": "A detection rule matched",
    "unbacked-claim": "An agent reported a success that the record does not back",
    "witness-off": "An agent stopped reporting its calls",
    "memory-loss": "A memory file shrank sharply",
    "operator-key": "An operator key was enrolled",
}
_PROGRAM = re.compile(r"[A-Za-z][\w.+-]{0,23}", re.ASCII)
_FLAG = re.compile(r"-[a-zA-Z]{1,2}|--[a-z][a-z-]{1,23}")
_LISTED = 5


@dataclass(frozen=True)
class Alert:
    severity: Severity
    title: str
    body: str
    about: AlertView | None = None
    update: bool = False  # the channel has had this incident before


def compose(about: AlertView, *, update: bool = False) -> Alert:
    incident, main = about.incident, about.findings[0]
    level = "Drill" if main.drill else incident.severity.capitalize()
    what = "finding" if incident.severity is Severity.INFO else "incident"
    lines = [f"{level} {what} {incident.id} on {socket.gethostname()}{' has got worse' if update else ''}."]
    lines += map(line_for, about.findings[:_LISTED])
    if rest := Counter(finding.kind for finding in about.findings[_LISTED:]):
        lines.append("And " + ", ".join(f"{count} more of {kind}" for kind, count in rest.items()) + ".")
    lines.append(f"See: sentinel {what}s {incident.id}")
    return Alert(incident.severity, incident.title, "\n".join(lines), about, update)


def digest(alerts: Sequence[Alert]) -> Alert:
    """Merges many alerts, which must be sorted worst first, into one."""
    titles = Counter(alert.title for alert in alerts)
    lines = [title + (f" ({count:,} times)." if count > 1 else ".") for title, count in list(titles.items())[:_LISTED]]
    title = f"Sentinel on {socket.gethostname()}: {counted(len(alerts), 'more incident')}"
    return Alert(alerts[0].severity, title, "\n".join([*lines, "See: sentinel incidents"]))


def outage() -> Alert:
    """Builds the alert for a daemon that cannot seal or judge, and so cannot raise a finding either."""
    body = "Sentinel cannot seal or judge at present, so tampering would pass unseen."
    return Alert(Severity.WARNING, f"Sentinel on {socket.gethostname()}: failing", f"{body}\nSee: sentinel status")


def redacted(words: Sequence[str]) -> str:
    """The program's name and its options' names. Any other word may be a secret."""
    words = [word for word in words[:64] if not re.match(r"\w+=", word)]
    name = words[0].rpartition("/")[2] if words else ""
    shown = [name if _PROGRAM.fullmatch(name) else "…"]
    for word in words[1:]:
        option = word.partition("=")[0]
        if is_flag := _FLAG.fullmatch(option):
            shown.append(option)
        if (not is_flag or option != word) and shown[-1] != "…":
            shown.append("…")
    return " ".join(shown[:8])


def plain_id(session: str) -> str | None:
    """Returns the session's short id, or None if it does not look like an id, since an agent can put any text there."""
    return short if _ID.fullmatch(short := short_id(session)) else None


def line_for(finding: FindingView) -> str:
    details = [finding.agent] if finding.agent else []
    if finding.session and (short := plain_id(finding.session)):
        details.append(f"session {short}")
    if finding.count > 1:
        details.append(f"count {finding.count:,}")
    if finding.commands:
        # Only a command's first word is known to be a program. Quoting can make an argument look like the rest.
        plain, *quoted = re.split(r"""['"`\\\n<$]""", finding.commands[0], maxsplit=1)
        words = [*plain.split(), "…"] if quoted else plain.split()
        details.append(f"command `{redacted(words)}`")
    elif finding.actor and finding.actor.argv:
        details.append(f"by `{redacted(finding.actor.argv)}`, pid {finding.actor.pid}")
    label = "Drill" if finding.drill else finding.severity.capitalize()
    aside = f" ({', '.join(details)})" if details else ""
    return f"{label} {finding.id}: {_WHAT.get(finding.kind, finding.kind)}{aside}."
