"""The quick ways of reading a command and of ruling out an action must agree with the long ones."""

from contextlib import closing
from itertools import product
from random import Random

import msgspec
import pytest

from sentinel.detect import logic, plain
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.actions import Action, Reading
from sentinel.detect.rules.sieve import Sieve
from sentinel.detect.rules.table import Seen, Table
from sentinel.detect.rules.targets import Targets
from sentinel.model.findings import Severity
from sentinel.model.rules import Event, Rule
from sentinel.service.rulebook import gather

NAMES = "rm ls cd xargs find sh eval sudo env git set . export if time ./run.sh A=1 [ ! 7z test exit pytest".split()
WORDS = (
    *"-rf -c -e -delete -name a=b --x=y == = 1 2 in do done ~/.claude /home/dev/.claude/projects /home/dev".split(),
    *".claude/projects/a.jsonl a,b {a,b} a#b #c @a %1 +x a:b * $HOME \\; 2>&1 >/dev/null >out <in & ; || é".split(),
    *(
        "''",
        '""',
        "a'b'",
        "'rm /home/dev/.codex'",
        '"a | b"',
        "'a && b'",
        "'>'",
        '"it\'s"',
        '"$HOME"',
        "'a\"b'",
        "'é '",
    ),
)


def command(random):
    def stage():
        return " ".join([random.choice(NAMES), *random.choices(WORDS, k=random.randrange(4))])

    return stage() + "".join(random.choice((" | ", " && ")) + stage() for _ in range(random.randrange(4)))


def readings(source):
    reading = Reading(Targets(), "~")
    reading.script(source)
    return list(reading.actions), reading.cut, *(logic.needed(source, succeeded=each) for each in (False, True))


def test_a_plain_command_reads_as_the_grammar_reads_it(monkeypatch):
    random = Random(0)
    sources = [source for _ in range(20_000) if plain.pipelines(source := command(random))][:2000]
    quick = [readings(source) for source in sources]
    monkeypatch.setattr(plain, "pipelines", lambda _: None)
    assert len(sources) == 2000
    assert [source for source, found in zip(sources, quick, strict=True) if readings(source) != found] == []


@pytest.mark.parametrize(
    "source", ["rm $X", "rm ~/a", "rm *", "a > b", "a; b", "a\nb", "r''m x", "A=1 b", "rm `x`", ""]
)
def test_nothing_that_expands_or_writes_is_plain(source):
    assert plain.pipelines(source) is None


def test_the_sieve_holds_back_no_action_that_a_shipped_rule_selects(tmp_path):
    rules = precompiled.rules_of(gather(tmp_path / "rules", tmp_path).files)
    sieve, text = Sieve(rules), "stop sentinel --no-session-persistence cleanupPeriodDays=1 unlink"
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
    assert Sieve([Rule("", "", "", "", Severity.INFO, ("action",), (select,))]).passes(Action("run", "ls"), False)
