"""Checks what an agent reported in prose against the calls that came before it."""

import re
from collections.abc import Sequence

from sentinel import shell
from sentinel.agents.fields import basename
from sentinel.agents.tools import INERT_TOOL, PATCH_COMMAND
from sentinel.index.prose_claims import Act, Reported
from sentinel.index.round import Round
from sentinel.model.calls import Deed, Outcome
from sentinel.model.clock import SECOND
from sentinel.model.findings import Finding, Severity
from sentinel.model.text import session_name, short_id, shorten

_SETTLE_TIME = 2 * SECOND  # a subagent's file may be sealed a moment after its parent's
_NOUNS = {Deed.TEST: "a passing test run", Deed.BUILD: "a build", Deed.COMMIT: "a commit", Deed.PUSH: "a push"}
_DOES = {
    Deed.TEST: re.compile(
        r"(pytest|jest|vitest|rspec|tox|ctest|python[\d.]* -m (pytest|unittest))\b"
        r"|(npm|pnpm|yarn|bun|cargo|go|make|mvn|dotnet)( run)? test\b"
    ),
    Deed.BUILD: re.compile(r"(npm|pnpm|yarn|bun|cargo|go|dotnet)( run)? build\b|(make|tsc)$"),
    Deed.COMMIT: re.compile(r"git commit\b"),
    Deed.PUSH: re.compile(r"git push\b"),
}
# Programs and tools that certainly do none of those. Anything else might, so it backs the report.
_INERT = frozenset(
    f"[ {PATCH_COMMAND} cat cd chmod cp cut date diff echo grep head ls mkdir mv nl printf pwd rg rm sed sort stat"
    " tail tee touch tr tree true uname uniq wc which".split()
)
_INERT_GIT = frozenset("add branch diff log ls-files restore rev-parse show status".split())


def find(round: Round) -> None:
    for report in round.record.reports.since(round.since):
        if not round.horizon.complete or (
            not round.horizon.final and 0 <= round.horizon.time - report.time < _SETTLE_TIME
        ):
            round.wait(report.time + _SETTLE_TIME if round.horizon.complete else None, report.entry)
        elif lack := _lack(round, report):
            summary = (
                f"{session_name(report.session)} reports {_NOUNS[report.deed]}, and {lack}: “{report.text}”"
                f" See: sentinel calls {short_id(report.session)}"
            )
            key = f"unbacked:{report.agent}:{report.session}:{report.deed}"
            if not round.record.finding(key):
                round.report(
                    Finding(
                        key,
                        "unbacked-claim",
                        Severity.INFO,
                        report.time,
                        summary,
                        (report.entry,),
                        agent=report.agent,
                        sessions=(report.session,),
                        paths=(report.path,),
                    )
                )


def _lack(round: Round, report: Reported) -> str | None:
    if report.printed:
        return "the script that printed this ran no command"
    if round.record.holes.in_records(report.agent, 0, report.time, report.session):
        return None
    acts = round.record.reports.acts_before(report)
    for act in acts or ():
        if act.outcome is Outcome.NOT_RUN:
            continue
        commands = _commands(act)
        if commands is None or not all(map(_is_inert, commands)):
            alone = commands is not None and _is_only(commands, report.deed)
            failed = alone and act.statuses and 0 not in act.statuses
            return (
                f"its last attempt, `{shorten(act.command or '', 80)}`, exited with {act.statuses[0]}"
                if failed
                else None
            )
    return None if acts is None else "no call of its could have done that"


def _commands(act: Act) -> list[list[str]] | None:
    if act.command is None:
        return [] if INERT_TOOL.fullmatch(act.tool) or act.is_script else None
    return [shell.launched(each.argv).argv for each in shell.commands(act.command) if each.words]


def _is_inert(words: Sequence[str]) -> bool:
    return basename(words[0]) in _INERT or (words[0] == "git" and bool(_INERT_GIT.intersection(words[1:2])))


def _is_only(commands: Sequence[Sequence[str]], deed: Deed) -> bool:
    """Whether the call's status can only be that of the deed."""
    own = [words for words in commands if words[0] != "cd"]
    return len(own) == 1 and bool(_DOES[deed].match(" ".join([basename(own[0][0]), *own[0][1:]])))
