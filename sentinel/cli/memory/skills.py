"""`memory skills`."""

import click

from sentinel.api.requests import Skills, Unlearned
from sentinel.cli import output
from sentinel.cli.columns import Id, Whole
from sentinel.cli.memory.printing import print_diff
from sentinel.cli.options import Target, json_option, on_store
from sentinel.memory.records import LineView, RoleView, SkillView
from sentinel.model.errors import SentinelError
from sentinel.model.text import counted, revealed, short_id, shorten, text_of

_MARKS = {"add": "+", "remove": "-", "avoid": "avoid:", "place": "place:", "command": "run:", "test": "mends:"}
_INDENT = 12


@click.command()
@click.argument("wanted", metavar="[ID]", required=False)
@click.option("--unlearned", is_flag=True, help="List the sessions that ran tests and taught no fix, with the reasons.")
@json_option
@on_store
def skills(target: Target, wanted: str | None, unlearned: bool, as_json: bool) -> None:
    """List the skills that were learned from sealed sessions, or show one with its evidence."""
    if unlearned and wanted:
        raise click.UsageError("Give either an ID or --unlearned.")
    if unlearned:
        _print_unlearned(list(target.read(Unlearned())), as_json)
        return
    found: list[SkillView] = list(target.read(Skills()))
    if wanted is not None:
        found = [skill for skill in found if skill.id.startswith((text_of(wanted), f"s-{wanted}"))]
        if len(found) != 1:
            how_many = counted(len(found), "skill") if found else "no skill"
            raise SentinelError(f"`{shorten(wanted, 40)}` names {how_many}. See: sentinel memory skills")
    if as_json:
        output.print_json(found)
    elif wanted is not None:
        _print_skill(found[0])
    elif found:
        headings = ("ID", "STATE", "TIME", "SESSIONS", "REPOSITORY", "WHAT")
        output.table(headings, map(_row, found), paths=["REPOSITORY"], optional=["SESSIONS", "TIME"])
    else:
        output.say("No session has taught a skill. For the reasons: sentinel memory skills --unlearned")


def _row(skill: SkillView) -> tuple[str, ...]:
    count = str(len(skill.sessions))
    return Whole(skill.id), skill.state, output.moment(skill.time), count, skill.repository, revealed(skill.summary)


def _print_unlearned(sessions: list[RoleView], as_json: bool) -> None:
    if as_json:
        output.print_json(sessions)
    elif sessions:
        output.table(
            ("SESSION", "AGENT", "WHY"),
            ((Id(each.id, output.session(each.id)), each.agent, each.reason or "") for each in sessions),
        )
    else:
        output.say("None. A session that runs no tests is not looked at.")


def _print_skill(skill: SkillView) -> None:
    print(f"{skill.id}  {skill.state}  {output.moment(skill.time)}")
    decided = [f"by {skill.by}{f': {skill.why}' if skill.why else ''}"] if skill.by else []
    fields = {"In": [skill.repository], "Risk": skill.tiers, "Decided": decided, "Caution": skill.cautions}
    for label, texts in (fields | {"Waiting": skill.waiting}).items():
        for text in texts:
            output.say(revealed(text), lead=f"  {label}", indent=_INDENT)
    if skill.guidance:
        print("\nGuidance")
        print_diff(skill.guidance)
    if skill.proposal and skill.proposal.guidance != skill.guidance:
        print("\nWhat an approval would serve")
        print_diff(skill.proposal.guidance)
    for title, withheld in (("Proven", False), ("Withheld", True)):
        if lines := [line for line in skill.lines if bool(line.withheld) == withheld]:
            print(f"\n{title}")
            for line in lines:
                _print_line(line)
    if skill.sessions:
        print("\nSessions")
    for each in skill.sessions:
        output.say(
            f"{short_id(each.id)} ({each.agent}): {f'no witness: {each.reason}' if each.reason else each.role}",
            indent=4,
        )
    print_recipients(skill)


def _print_line(line: LineView) -> None:
    text = f"{line.path}, in {line.symbol}" if line.kind == "place" and line.symbol else line.text
    print_diff("\n".join(f"{_MARKS[line.kind]} {each}" for each in text.split("\n")))
    where = f"{line.path}; " if line.path and line.kind != "place" else ""
    witnesses = f"; witnesses: {', '.join(map(short_id, line.witnesses))}" if line.witnesses else ""
    output.say(f"{where}by {short_id(line.source)}{witnesses}", indent=8)
    if line.withheld:
        output.say(f"Withheld: {line.withheld}.", indent=8)


def print_recipients(skill: SkillView) -> None:
    if skill.recipients:
        print("\nReceived by")
    for each in skill.recipients:
        who = f"session {short_id(each.session)}" if each.session else f"a caller in {each.folder}"
        facts = {
            f"delivered by {each.channel} at {output.moment(each.time)}": each.channel,
            "in its transcript": each.in_transcript,
            "in its code": each.in_code,
            "its tests failed": each.failed,
        }
        output.say(f"{who}: {'; '.join(fact for fact, holds in facts.items() if holds)}", indent=4)
    if skill.state != "approved" and any(each.channel == "export" for each in skill.recipients):
        output.say("An exported copy stays until you run, in that folder: sentinel memory export", indent=4)
