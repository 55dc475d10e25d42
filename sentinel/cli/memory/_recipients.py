from sentinel.cli import output
from sentinel.memory.records import SkillView
from sentinel.model.text import short_id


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
