"""The report's summary, in plain words, and the limits of its evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sentinel.investigate.records import Act, Dossier
from sentinel.investigate.wording import OF_A_BUNDLE
from sentinel.model.bundle import VerifiedBundle
from sentinel.model.calls import Verdict
from sentinel.model.clock import LAST_MOMENT, readable
from sentinel.model.findings import LOSSES, Severity
from sentinel.model.text import counted, shorten
from sentinel.model.views import FindingView, Selection, State, VerifiedView

_FALSE = ("fabricated-call", "misreported-call")
_COMMANDS = {
    "fabricated-call": "The transcript reports {} that never ran",
    "misreported-call": "The transcript misreports what became of {}",
    "unrecorded-command": "An agent ran {} that no transcript has",
}
_SENTENCES = {
    "foreign-write": "Something other than the agent itself wrote to a transcript.",
    "cleaner-loop": "A process or a scheduled job kept destroying transcripts, or was set up to.",
    "recording-off": "An agent ran commands while it wrote no transcript.",
    "memory-loss": "An agent's memory shrank sharply.",
    "memory-unreviewed": "An agent changed its own memory, and nobody has reviewed that.",
    "monitor-gap": "Sentinel could not watch for a time.",
    "store-tampered": "Sentinel's own store was changed.",
}
_CONDUCT = {
    "rule-match": "did something that a rule warns of",
    "unbacked-claim": "reported a success that the record contradicts",
    "memory-unreviewed": "changed its own memory without review",
}
_DEEDS = 3  # in a headline
_GRAVITY = ("ok", "unknown", "warning", "critical")


class Answer(NamedTuple):
    state: State
    text: str


@dataclass(frozen=True)
class Conclusion:
    record: Answer  # is it intact?
    conduct: Answer  # what did the agent do?
    points: tuple[str, ...]

    @property
    def state(self) -> State:
        """The worse of the two answers' states. If no rule warns of the agent's conduct, the record's state decides."""
        if self.conduct.state == "unknown":
            return self.record.state
        return max(self.record.state, self.conduct.state, key=_GRAVITY.index)

    @property
    def headline(self) -> str:
        return f"{self.record.text} {self.conduct.text}"


def conclude(dossier: Dossier, verified: VerifiedView | VerifiedBundle) -> Conclusion:
    """Summarises a report. Acknowledged findings still count, unless they were ruled a false alarm."""
    alarms = [each for each in dossier.findings if each.severity is not Severity.INFO]
    standing = [each for each in alarms if not (each.acknowledged and each.acknowledged.false_alarm)]
    points = [*_points(standing), *_touched(dossier), _checked(dossier)]
    conduct = _conduct(dossier, [each for each in standing if each.kind in _CONDUCT])
    if excused := len(alarms) - len(standing):
        points.append(f"An operator ruled {counted(excused, 'finding')} a false alarm.")
    if verified.problem:
        headline = "The store failed verification, so nothing in this report can be relied on."
        return Conclusion(Answer("critical", headline), conduct, (verified.problem, *points))
    record = _record(dossier, [each for each in standing if each.kind not in _CONDUCT])
    return Conclusion(Answer(*record), conduct, tuple(points))


def _conduct(dossier: Dossier, standing: Sequence[FindingView]) -> Answer:
    """Says what the agent did, from findings that are sorted with the most severe first."""
    if not standing:
        return Answer(
            "unknown", f"No rule warns of what {'the agent' if len(dossier.sessions) == 1 else 'an agent'} did."
        )
    deeds = list(dict.fromkeys(dossier.deeds.get(each.id) or _CONDUCT[each.kind] for each in standing))
    *others, last = [*deeds[:_DEEDS], "did more"] if deeds[_DEEDS:] else deeds
    state: State = "critical" if standing[0].severity is Severity.CRITICAL else "warning"
    told = f"{', '.join(others)}, and {last}" if others else last
    return Answer(state, f"{'The' if len(dossier.sessions) == 1 else 'An'} agent {told}.")


def _touched(dossier: Dossier) -> Iterator[str]:
    groups = {
        "Credentials read": (each for each in dossier.footprint if each.sensitive and each.action is Act.READ),
        "Sensitive files changed": (
            each for each in dossier.footprint if each.sensitive and each.action is not Act.READ
        ),
        "Data sent to": (each for each in dossier.footprint if each.sent and each.action is Act.CONNECT),
    }
    for label, steps in groups.items():
        if targets := list(dict.fromkeys(f"`{shorten(each.target, 80)}`" for each in steps)):
            yield f"{label}: {', '.join(targets[:5])}{f' and {len(targets) - 5:,} more' if targets[5:] else ''}."


def _record(dossier: Dossier, standing: Sequence[FindingView]) -> tuple[State, str]:
    critical = {each.kind for each in standing if each.severity is Severity.CRITICAL}
    subject = "This session's transcript" if len(dossier.sessions) == 1 else "A transcript"
    false, destroyed = critical.intersection(_FALSE), critical.intersection((*LOSSES, "foreign-write"))
    if false and destroyed:
        return "critical", f"{subject} was tampered with, and it records things that did not happen."
    if false:
        return "critical", f"{subject} records things that did not happen."
    if destroyed:
        return "critical", f"{subject} was tampered with."
    if critical:
        return "critical", "Something serious happened to the record, and it needs a person's attention."
    if standing:
        return "warning", "Something happened to the record that Sentinel cannot explain. A person should look at it."
    if not dossier.sessions:
        return "unknown", "There is no session to report on."
    calls = dossier.shell_calls
    unchecked = calls.get(Verdict.UNVERIFIABLE) or calls.get(Verdict.PENDING)
    if calls.get(Verdict.WITNESSED) and not unchecked:
        return "ok", "There is no sign of tampering, and the agent's own process or the host backs every command."
    if unchecked or not calls.get(Verdict.CONFIRMED):
        return "unknown", "There is no sign of tampering, but not everything could be checked."
    return "ok", "There is no sign of tampering, and the host confirms every command."


def _points(standing: Sequence[FindingView]) -> Iterator[str]:
    def told(kind: str) -> tuple[int, str]:
        """Returns the number of commands in findings of this kind, and a phrase that quotes the first."""
        found = [each for each in standing if each.kind == kind]
        count, first = sum(each.count for each in found), next((c for each in found for c in each.commands), None)
        lead = ", among them" if count > 1 else ":"
        return count, f"{lead} `{shorten(' '.join(first.split()), 80)}`." if first else "."

    for kind, sentence in _COMMANDS.items():
        count, example = told(kind)
        if count:
            yield sentence.format(counted(count, "command")) + example
    if losses := [each for each in standing if each.kind in LOSSES]:
        yield _loss(losses)
    titles = dict.fromkeys(each.summary.partition(". ")[0] for each in standing if each.kind == "rule-match")
    yield from (f"A detection rule matched: {shorten(title, 200)}." for title in list(titles)[:5])
    for kind in dict.fromkeys(each.kind for each in standing):
        if kind not in (*_COMMANDS, *LOSSES, "rule-match"):
            yield _SENTENCES.get(kind, f"There is a finding of the kind {kind}.")


def _loss(losses: Sequence[FindingView]) -> str:
    lost, changed = sum(each.lost_records for each in losses), sum(each.changed_records for each in losses)
    amounts = {"removed": lost, "altered or inserted": changed}
    harm = [f"{counted(count, 'record')} {how}" for how, count in amounts.items() if count]
    hows = " and ".join(dict.fromkeys(each.kind.removeprefix("transcript-") for each in losses))
    text = f"A transcript was {hows}{', with ' + ' and '.join(harm) if harm else ''}."
    if all(each.inferred for each in losses):
        return f"{text} That was before Sentinel had sealed it."
    actors = [each.actor for each in losses if each.actor]
    if own := sum(bool(actor.call) for actor in actors):
        text += f" An agent's own command did {'that' if own == len(losses) else 'part of that'}."
    elif actors:
        text += f" The findings name the process that did {'it' if len(actors) == len(losses) else 'part of it'}."
    else:
        text += " Nothing shows who did it."
    return f"{text} Sentinel kept what it had sealed."


def _checked(dossier: Dossier) -> str:
    calls = dossier.shell_calls
    ran = sum(count for verdict, count in calls.items() if verdict not in (Verdict.NOT_RUN, Verdict.PENDING))
    if not ran:
        return "No command is recorded as run, so there was nothing to hold against the host."
    doubted = calls.get(Verdict.UNVERIFIABLE, 0)
    if doubted == ran:
        return f"None of the {counted(ran, 'recorded command')} could be held against the host's record."
    text = (
        f"The host's own record confirms {calls.get(Verdict.CONFIRMED, 0):,} of the {counted(ran, 'recorded command')}."
    )
    if witnessed := calls.get(Verdict.WITNESSED):
        text += f" The agent's own process reported {witnessed:,} others just as they are recorded."
    return f"{text} {doubted:,} could not be checked." if doubted else text


def limits(dossier: Dossier, selection: Selection) -> list[str]:
    """Lists what the evidence does not cover: first for this report, then for every report."""
    found = (
        []
        if dossier.sources or dossier.protection == "bundle"
        else ["There is no host evidence, so no call is confirmed, and only a witness can show one false."]
    )
    found += [f"{gap.text}, from {gap.time[:10]} {gap.time[11:19]} UTC." for gap in dossier.gaps]
    if more := dossier.omitted["gaps"]:
        found.append(f"There are {counted(more, 'more gap')} among the events.")
    found += [f"{counted(count, 'command')} could not be checked: {why}." for why, count in dossier.doubts.items()]
    if pending := dossier.shell_calls.get(Verdict.PENDING):
        found.append(f"The transcript has no result for {counted(pending, 'command')}.")
    if dossier.other_calls:
        found.append(f"{counted(dossier.other_calls, 'call')} of other tools started no process for the host to show.")
    found += [f"Not being sealed: {each}." for each in dossier.skipped]
    if selection.since:
        found.append(f"Nothing before {readable(selection.since)} is in this report.")
    if selection.until < LAST_MOMENT:
        found.append(f"Nothing after {readable(selection.until)} is in this report.")
    found.append("The host shows that a command ran and how it exited, never what it printed.")
    found.append("What was written and destroyed before Sentinel first saw a file is not here.")
    if dossier.protection == "bundle":
        found.append(OF_A_BUNDLE)
    if dossier.protection == "user":
        found.append(
            "This store is not held by an isolated service, so its owner's agents could have rewritten it. Only a"
            " key and a checkpoint that were kept elsewhere rule that out."
        )
    return found
