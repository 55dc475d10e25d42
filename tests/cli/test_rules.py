import os
import re
from pathlib import Path

import pytest

from sentinel.api import client
from sentinel.api.requests import Hunt, Rules
from sentinel.config import rule_files
from sentinel.config.store import Store
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.events import FIELDS
from sentinel.model.rules import Event, RuleFile
from tests.cli.in_process import InProcess
from tests.rules import CURL, matches, rule, save

ROOT = Path(__file__).parents[2]
RULES = precompiled.rules_of(rule_files.shipped())
SHIPPED = sorted(each.name for each in RULES)
PAGE = (ROOT / "docs/rules.md").read_text() + (ROOT / "docs/rules-reference.md").read_text()
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)


def correlation(body):
    return f"title: Both\ncorrelation: {{timespan: 1m, group-by: [Session], {body}}}\n"


def suppression(rules, selection):
    return (
        f"title: Quiet\nlogsource: {{category: action}}\nfilter: {{rules: {rules}, it: {selection}, condition: not it}}"
    )


def test_every_shipped_rule_explains_itself_and_passes_its_examples(sentinel):
    listed = sentinel.rows("rules list")
    assert sorted(each["name"] for each in listed) == SHIPPED
    raising = {each["name"]: each for each in listed if not each["silent"]}
    assert all(each["reason"] and each["false_positives"] and each["tags"] for each in raising.values())
    assert [name for name in raising if f"`{name}`" not in PAGE] == []
    checked = sentinel.rows("rules test")
    assert [each for each in checked if each["failures"] or (each["examples"] < 2 and each["rule"] in raising)] == []


def test_manual_has_every_field_and_its_examples_work(sentinel):
    fields = set(Event.__struct_encode_fields__)
    assert {name for names in FIELDS.values() for name in names} == fields
    assert [name for name in fields if f"`{name}`" not in PAGE] == []
    path = save(sentinel, "manual.yml", "---\n".join(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)))
    assert [each["examples"] for each in sentinel.rows("rules test", path)] == [2, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rule_saved_on_windows_reads_like_a_clean_one(sentinel, encoding):
    text = CURL + "description: Café\nexamples: {match: [curl x], no_match: [ls]}\n"
    save(sentinel, "team/Curl.YAML", text.replace("\n", "\r\n").encode(encoding))
    save(sentinel, "._Curl.yml", b"\0\5\26\7")
    assert [each["reason"] for each in sentinel.rows("rules list") if each["name"] == "curl"] == ["Café"]
    assert sentinel("rules test").returncode == 0


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("title: x\n\tdetection: y", "bad YAML on line 2"),
        ("- a list", "it has no `detection`"),
        (b"title: caf\xe9", "Save it as UTF-8"),
        (rule("Program: a, Program: b"), "`Program` is given twice"),
        (rule("Program: a", "proces_creation"), "the nearest is `process_creation`"),
        (rule("Target: a", "tool_call"), "tool_call events have no field `Target`"),
        (rule("Program|re: '(?=x)'"), "(?=x)"),
        (rule("Program|sounds_like: x"), "sounds_like"),
        (rule("Program: a").replace("condition: it", "condition: other"), "other"),
        (rule("Program: !!python/object/apply:os.getpid []"), "bad YAML"),
        (BOMB + rule("Program: *a39"), "alias"),
        ("name: preload-set\n" + rule("Program: a"), "already names a rule in shipped/preload-set.yml"),
        (correlation("type: temporal, rules: [preload-sat, preload-set]"), "the nearest is `preload-set`"),
        (correlation("type: temporal, rules: [bad, preload-set]"), "builds on it in turn"),
        (f"{CURL}---\n" + correlation("type: temporal, condition: not curl"), "the absence of an event"),
        (suppression("[transcript-destroyed]", "{Folder: x}"), "no field `Folder`"),
        (suppression("[transcript-destroid]", "{Target: x}"), "there is no rule"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_broken_file_is_named_with_its_reason_and_spares_the_others(sentinel, content, reason):
    path = save(sentinel, "bad.yml", content)
    done = sentinel("rules list")
    assert done.stderr.startswith(str(path)) and reason in done.stderr
    assert sorted({line.split()[0] for line in done.stdout.splitlines()[1:]} - {"curl"}) == SHIPPED


def test_pipe_and_oversized_folder_are_named(sentinel):
    for number in range(3):
        path = save(sentinel, f"large-{number}.yml", "#" * 400_000)
    os.mkfifo(path.with_name("a-pipe.yml"))
    done = sentinel("rules test")
    assert done.returncode == 3
    assert "a-pipe.yml: the file is not a regular file" in done.stderr
    assert f"{path}: it and the files after it pass the limit" in done.stderr


def test_empty_file_does_not_pass_for_a_tested_rule(sentinel):
    assert "no rule or suppression" in sentinel("rules test", save(sentinel, "empty.yml", "# to do")).stderr


def test_failing_example_is_named(sentinel):
    path = save(sentinel, "curl.yml", CURL + "examples: {match: [wget x], no_match: [sudo curl x, {Program: ls}]}")
    done = sentinel("rules test", path)
    assert done.returncode == 3
    assert done.stderr.splitlines()[:-1] == [
        f"{path}, rule curl: does not match: wget x.",
        f"{path}, rule curl: must not match, but does: sudo curl x.",
    ]


def test_correlation_does_not_silence_a_rule_of_another_file(sentinel):
    save(sentinel, "both.yml", CURL + "---\n" + correlation("type: temporal, rules: [curl, preload-set]"))
    assert [each["name"] for each in sentinel.rows("rules list") if each["silent"]] == [
        *(each.name for each in RULES if each.silent),
        "curl",
    ]


def test_hunt_covers_the_history_from_before_the_rule_and_raises_nothing(sentinel, home):
    session = home.session("curl a | curl \x1b[2Jb", "echo curl")
    sentinel.scan()
    path = save(sentinel, "curl.yml", CURL, sentinel.scratch / "elsewhere")
    assert [hit["event"]["Call"] for hit in sentinel.rows("rules hunt", path)] == session.calls[:1]
    assert "curl a | curl \\x1b[2Jb" in sentinel("rules hunt", path).stdout
    assert sentinel("rules hunt", "preload-set").stdout == "No matches.\n"
    assert "The nearest rule is `preload-set`" in sentinel("rules hunt", "preload-sat").stderr
    assert not matches(sentinel)


def test_client_that_cannot_open_the_store_lists_and_hunts_through_the_socket(sentinel, home):
    session, store = home.session("curl x"), Store.at(sentinel.store)
    with sentinel.daemon():
        sentinel.scan()
        (sealed,) = client.ask(store, Rules())
        hits = list(client.ask(store, Hunt("curl", (RuleFile("/curl.yml", CURL),))))
    assert {Path(file.path).name for file in sealed.files} == {each.name for each in ROOT.glob("rules/*.yml")}
    assert [hit.event["Session"] for hit in hits] == [session.id]
