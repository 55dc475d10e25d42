"""The quick way of ruling out an action must agree with the long one."""

from contextlib import closing
from itertools import product

import msgspec
import pytest

from sentinel.config.rule_files import gather
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.prefilter import Action, Prefilter
from sentinel.detect.rules.sql_runner import Seen, Table
from sentinel.model.findings import Severity
from sentinel.model.rules import Event, Rule


def test_the_sieve_holds_back_no_action_that_a_shipped_rule_selects(tmp_path):
    rules = precompiled.rules_of(gather(tmp_path / "rules", tmp_path).files)
    sieve, text = Prefilter(rules), "stop sentinel --no-session-persistence cleanupPeriodDays=1 unlink"
    held = [
        Event("action", origin="call", command_line=text, cut=cut, **action._asdict())
        for effect, program, kind, variable, cut in product(
            ("run", "delete", "edit", "script", "set", "retime"),
            (None, "ls", "SystemCtl", "claude", "pkill"),
            (None, "transcript", "sentinel", "agent-settings", "startup", "memory"),
            (None, "A", "ld_preload", "CLAUDE_CODE_SKIP_PROMPT_HISTORY"),
            (False, True),
        )
        if not sieve.passes(action := Action(effect, program, text, "~/x", kind, variable, "1"), cut)
    ]
    assert not sieve.passes(Action("run", "ls", "-l"), False)
    with closing(Table([Seen(event, 0, 0, 0, "") for event in held])) as table:
        assert [msgspec.to_builtins(seen.event) for rule in rules for seen in table.select(rule)] == []


@pytest.mark.parametrize(
    "condition",
    ["Arguments = 'x'", "Arguments IS NULL", "NOT coalesce(Target LIKE 'a', 0)", "Origin = 'agent'", "oops"],
)
def test_the_sieve_passes_what_it_cannot_decide(condition):
    select = f"SELECT * FROM logs WHERE Program = 'LS' AND {condition}"
    assert Prefilter([Rule("", "", "", "", Severity.INFO, ("action",), (select,))]).passes(Action("run", "ls"), False)
