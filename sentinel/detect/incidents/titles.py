"""Writes an incident's one-line title. Alerts carry it, so it has no transcript text but the project's folder name."""

import re
from collections.abc import Mapping

from sentinel.agents.base import Agent
from sentinel.agents.registry import AGENTS, agent_of_process
from sentinel.detect.incidents.grouping import Incident
from sentinel.index.clues import Clue
from sentinel.model.findings import CHANGES, LOSSES
from sentinel.model.text import counted, shorten

# Among findings of one severity, the first of these kinds says best what happened.
_TELLING = (
    "store-tampered", "cleaner-loop", "theft", "deed", *LOSSES, "fabricated-call", "misreported-call",
    "foreign-write", "recording-off", "witness-off", "unrecorded-command", "unbacked-claim", "memory-loss",
    "rule-match",
)  # fmt: skip
_VERBS = {
    "transcript-deleted": ("deleted", "deleted"),
    "transcript-truncated": ("truncated", "truncated"),
    "transcript-rewritten": ("rewrote", "rewritten"),
    "foreign-write": ("wrote to", "written to"),
}
_DEEDS = {
    "recording-off": "ran commands with no transcript",
    "unrecorded-command": "ran a command that no transcript has",
    "unbacked-claim": "reported a success that the record contradicts",
    "memory-unreviewed": "changed its memory without review",
}
_FALSE = {"fabricated-call": "a call that never ran", "misreported-call": "a false result"}
_EVENTS = {
    "witness-off": "{agent} stopped reporting its calls to Sentinel",
    "memory-loss": "An agent's memory or instructions shrank sharply",
    "store-tampered": "Sentinel's own store was changed",
    "store-quota": "Sentinel's store is running out of room",
    "monitor-gap": "Sentinel was not watching",
    "operator-key": "An operator key was enrolled",
    "rule-broken": "A detection rule is not in force",
}
_JOBS = {"hook": "hook", "crontab": "cron job", "unit": "systemd unit", "LaunchAgent": "LaunchAgent"}
_RULE = re.compile(r"(.*?)\. (?:Session|Process|A call) ", re.DOTALL)
_REPORTS_LOST = re.compile(r"^Reports were lost|: reports of that time were lost")
_THEFT = re.compile(r"credential|secret")  # these go first, since a theft cannot be undone
_FOLDER = re.compile(r"(?!.*[A-Za-z0-9]{20})[\w .+-]{1,40}")  # a long unbroken word may be a token


def main_clue(incident: Incident) -> Clue:
    def weight(clue: Clue) -> tuple[int, ...]:
        deed = clue.finding.deed
        kind = clue.finding.kind if not deed else "theft" if _THEFT.search(deed) else "deed"
        place = _TELLING.index(kind) if kind in _TELLING else len(_TELLING)
        return -clue.finding.severity.rank, place, clue.finding.time, -len(clue.finding.calls), clue.id

    return min(incident.clues, key=weight)


def cause_of(incident: Incident) -> Clue:
    """The finding that says best who did it: what changed a record comes before the false record that it left."""
    main = main_clue(incident)
    # What else a session did meanwhile is no evidence that it did this.
    on_files = main.finding.kind in (*CHANGES, "cleaner-loop")
    related = [
        clue
        for clue in incident.clues
        if clue is main or clue.finding.kind in (*CHANGES, "cleaner-loop") or not (on_files or clue.finding.deed)
    ]
    if main.finding.kind not in (*CHANGES, *_FALSE, "cleaner-loop", "witness-off", "monitor-gap"):
        return main
    clues = sorted(related, key=lambda clue: (clue is not main, clue.finding.kind not in CHANGES))
    sure = (clue for clue in clues if clue.blame and not clue.blame.guessed)
    seen = (clue for clue in clues if clue.finding.actor and clue.finding.kind in (*CHANGES, "cleaner-loop"))
    guessed = (clue for clue in clues if clue.blame)
    if not main.blame and main.finding.actor and main.finding.kind in CHANGES and not agent_behind(main, {}):
        return main  # the host saw another program do it, whatever calls the session made
    return next(sure, None) or next(seen, None) or next(guessed, main)


def agent_behind(clue: Clue, agents: Mapping[str, str]) -> Agent | None:
    """The agent whose call or process did it. `agents` names each session's."""
    if clue.blame:
        return AGENTS.get(agents.get(clue.blame.session or "") or clue.finding.agent or "")
    line = (actor.process, *actor.ancestors) if (actor := clue.finding.actor) else ()
    return next(filter(None, (agent_of_process(each.exe, each.argv) for each in line)), None)


def title(incident: Incident, agents: Mapping[str, str], acting: str | None, project: str | None) -> str:
    """Returns the incident's title. `acting` is the session that caused the incident."""
    what, folder = _what(incident, agents, acting), (project or "").rstrip("/").rpartition("/")[2]
    return f"{what}{',' if ', ' in what else ''} in {folder}" if _FOLDER.fullmatch(folder) else what


def _what(incident: Incident, agents: Mapping[str, str], acting: str | None) -> str:
    main, cause = main_clue(incident), cause_of(incident)
    finding, culprit = main.finding, agent_behind(cause, agents)
    owner = AGENTS.get(finding.agent or "")
    name = owner.title if owner else culprit.title if culprit else "An agent"
    who = culprit.title + (" probably" if cause.blame and cause.blame.guessed else "") if culprit else None
    if finding.drill:
        return "Sentinel caught a drill's tampering"
    if finding.deed:
        return f"{name} {finding.deed}"
    if finding.kind == "cleaner-loop":
        return _cleaner(main, who)
    if finding.kind in CHANGES:
        return _change(incident, main, acting, who, "Another program" if cause.finding.actor else None)
    if false := _FALSE.get(finding.kind):
        if cause.finding.kind in CHANGES and cause.finding.actor and not who:
            return f"Another program put {false} into {name}'s transcript"
        if who and cause.blame:
            return f"{who} forged {false}" if finding.kind == "fabricated-call" else f"{who} faked a command's result"
        return f"{name}'s transcript records {false}"
    if finding.kind == "witness-off" and _REPORTS_LOST.search(finding.summary):
        return f"Sentinel lost some of {owner.title if owner else 'an agent'}'s reports"
    if finding.kind == "witness-off" and main.blame:
        return f"{name} switched off its reports to Sentinel"
    if finding.kind == "rule-match":
        return _rule(name if owner or culprit else None, rule_title(finding.summary))
    if deed := _DEEDS.get(finding.kind):
        return f"{name} {deed}"
    return _EVENTS.get(finding.kind, f"A finding of the kind {finding.kind}").format(agent=name)


def _change(incident: Incident, main: Clue, acting: str | None, agent: str | None, other: str | None) -> str:
    alike = [clue for clue in incident.clues if clue.finding.kind == main.finding.kind]
    victims = {session for clue in alike for session in clue.sessions}
    owners = {clue.finding.agent for clue in alike}
    owner = AGENTS.get(owners.pop() or "") if len(owners) == 1 else None
    did, done = _VERBS[main.finding.kind]
    if len(victims) > 1:
        what = counted(len(victims), f"{owner.title} transcript" if owner and not agent else "transcript")
    elif not victims:
        what = f"{owner.title}'s history" if owner else "an agent's history"
    elif agent and acting:
        what = "its own transcript" if acting in victims else "another session's transcript"
    else:
        what = f"{owner.title}'s transcript" if owner and not agent else "a transcript"
    if who := agent or other:
        return f"{who} {did} {what}"
    return f"{what[0].upper()}{what[1:]} {'were' if len(victims) > 1 else 'was'} {done}"


def _cleaner(main: Clue, who: str | None) -> str:
    finding = main.finding
    harm = "destroys transcripts" if main.sessions else "is set to destroy transcripts"
    if not finding.job:
        if not finding.actor:
            return "Something keeps destroying transcripts"
        return f"{who} started a process that {harm}" if who else f"A process {harm}"
    job = next((name for word, name in _JOBS.items() if word in finding.job.origin.split()[:6]), "scheduled job")
    return f"{who} planted a {job} that {harm}" if who else f"A {job} {harm}"


def rule_title(summary: str) -> str:
    return shorten(match[1], 120) if (match := _RULE.match(summary)) else "A detection rule matched"


def _rule(name: str | None, text: str) -> str:
    """Words the title for a rule match. Rules also match denied calls, so it does not say that the command ran."""
    if name and text.startswith("A command "):
        return f"{name} issued a command that {text.removeprefix('A command ')}"
    if name and text.startswith("A session "):
        return f"{name} {text.removeprefix('A session ')}"
    return f"{name} matched the rule “{text}”" if name else text
