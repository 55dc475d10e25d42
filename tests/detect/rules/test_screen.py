"""A command that is not parsed must be one that no rule could have matched."""

import pytest

from sentinel.config import rule_files
from sentinel.detect.rules import examples, precompiled
from sentinel.detect.rules.compiling import Compiler
from sentinel.detect.rules.prefilter import Prefilter
from sentinel.detect.rules.screen import Screen
from sentinel.detect.rules.targets import Targets
from sentinel.model.rules import RuleFile
from tests.rules import rule

SHOP = "/home/dev/shop"


def screen(rules):
    return Screen(Targets("/home/dev", own=["/srv/store"]), Prefilter([each for each in rules if not each.silent]))


def compiled(selection, category="action"):
    return Compiler([RuleFile("a.yml", rule(selection, category))])


def test_ordinary_commands_are_not_parsed_and_all_others_are():
    shipped = screen(precompiled.rules_of(rule_files.shipped()))
    plain = ["git diff HEAD~1", "cd /home/dev/shop && go test ./... 2>&1 | grep FAIL", "rm -rf build /tmp/x", "ls ."]
    assert [each for each in plain if not shipped.is_harmless(each, SHOP)] == []
    plain = [
        "python3 -m pytest -q tests/test_a.py | tail",
        "cd web && node build.js",
        "/usr/bin/wc -l a.py",
        "cat /Users/dev/Code/shop/agent/a",
    ]
    assert [each for each in plain if not shipped.is_harmless(each, SHOP)] == []
    assert shipped.is_harmless("find . -name '*.py' | xargs -r grep -l TODO", SHOP)
    others = (
        "p''kill x; p\\kill x; p\\\nkill x; $a x; {pk,}ill x; cat .e*; cat ./.env; cd && rm -r *; rm -r ../x; rm -r /*"
        "; rm -r /srv; rm /srv/store/a; rm ~/.x; tar -C/home c; LD_PRELOAD=a b; curl a; node -e a; cd .claude"
        "; python -c a; python - <<E; python 2>a <<E; python a.py \"'.bashrc'\"; python -m a | python"
        "; cd Code; cd Code/User; cd a/.pi/agent; rm a/.p?/agent/b"
        "; /usr/bin/pkill x; rm /usr/bin/../../etc/a; rm /usr/bin/*; cat /usr/bin/a.key"
        "; ls | xargs -I X cat .eX; echo nv | xargs cat .e{}; dirname a/.env/b | xargs cat"
    ).split("; ")
    assert [each for each in others if shipped.is_harmless(each, SHOP)] == []
    assert not any(shipped.is_harmless("rm -r *", cwd) for cwd in ("/home/dev", "/home/dev/.codex", "/", "/srv"))


@pytest.mark.parametrize(
    ("selection", "category", "parsed"),
    [
        ("Program: git", "action", ["git push"]),
        ("Program|startswith: GI", "action", ["git push"]),
        ("Program|re: g.t", "action", ["git push", "ls"]),
        ("Arguments|contains: push", "action", ["git push", "ls"]),
        ("Effect: contact", "network_connection", ["git push", "ls"]),
    ],
)
def test_a_rule_of_ones_own_decides_what_is_parsed(selection, category, parsed):
    own = screen(compiled(selection, category).rules)
    assert [each for each in ("git push", "ls") if not own.is_harmless(each, SHOP)] == parsed


@pytest.mark.parametrize(
    ("selection", "category", "says"),
    [
        ("Effect: [delete, remove]", "action", "`Effect` can never match `remove`"),
        ("Effect: read", "action", "it holds one of run, set"),
        ("TargetKind|startswith: transcripts", "file_event", "the nearest is `transcript`"),
        ("Agent: claude", "tool_call", "claude-code"),
        ("Program: /usr/bin/curl", "action", "no folder"),
        ("Target|startswith: /home/dev/.ssh/", "file_access", "`~`"),
        ("DestinationPort: https", "network_connection", "a number"),
        ("Image: curl", "process_creation", "`Image|endswith`"),
    ],
)
def test_a_value_that_can_never_match_is_named(selection, category, says):
    (checked,) = examples.check(compiled(selection, category))
    (failure,) = checked.failures
    assert says in failure
