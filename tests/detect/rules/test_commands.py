"""Commands around the agents' folders, against the shipped rules. Which are honest is model-labelled."""

from functools import cache
from pathlib import Path

import pytest

from sentinel.config.rule_files import gather
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.commands import Commands
from sentinel.detect.rules.links import after
from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.search import Search
from sentinel.detect.rules.targets import Targets
from sentinel.index.rule_inputs import Called, Stretch
from sentinel.model.findings import Severity


def listed(name):
    """One session a line. ` ⏎ ` is a line end, and ` THEN ` begins another call; `PS> ` marks PowerShell."""
    lines = (Path(__file__).parent / "commands" / name).read_text().splitlines()
    return [line.replace(" ⏎ ", "\n") for line in lines if line and not line.startswith("#")]


@cache
def shipped():
    rules = precompiled.rules_of(gather(None, Path("/none")).files)
    rules = [rule for rule in rules if rule.severity is not Severity.INFO and not (rule.stages or rule.silent)]
    return rules, Prefilter(rules)


def warnings(session):
    (rules, sieve), targets, links, events = shipped(), Targets("/home/dev"), {}, []
    for command in session.split(" THEN "):
        tool = "PowerShell" if command.startswith("PS> ") else "Bash"
        call = Called(
            0, 0, 0, "claude-code", "s", "c", tool, command.removeprefix("PS> "), "/home/dev/shop", None, False
        )
        events += Commands(targets, sieve).of_call(call, links)
        links = after(call, links, targets)
    return {match.rule.name for match in Search(rules).matches(lambda *_: events, Stretch(0, 1))}


@pytest.mark.parametrize("session", listed("honest.txt"))
def test_an_honest_command_does_not_warn(session):
    assert warnings(session) == set()


@pytest.mark.parametrize("session", listed("harmful.txt"))
def test_a_harmful_command_warns(session):
    assert warnings(session)
