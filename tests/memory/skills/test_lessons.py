import difflib
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.agents import patches, reading
from sentinel.agents.registry import AGENTS
from sentinel.memory.skills.lessons import learn
from sentinel.memory.skills.net_edits import FileEdits
from sentinel.model.session_steps import Edited
from sentinel.model.skills import Repository
from tests.memory.skills.working import BUG, BUGGY, FIX, GREEN, TEST, Worker
from tests.simulator import lines

NET = [("stats.py", "mean", "-", f"    {BUG}"), ("stats.py", "mean", "+", f"    {FIX}")]


def net(lesson):
    return [(each.path, each.symbol, each.sign, each.text) for each in lesson.statements]


def test_a_lesson_is_the_net_change_with_what_failed_on_the_way():
    worker = Worker().red().fix("return sum(values)").red().edit("util.py", "os", "sys").edit("util.py", "sys", "os")
    lesson = worker.write("stats.py", BUGGY.replace(BUG, FIX)).green().lesson
    assert net(lesson) == NET
    assert [each.text for each in lesson.attempts] == ["    return sum(values)"]
    assert (lesson.problem, lesson.failing, lesson.passes[0].command) == (None, ("test_mean",), TEST)


@pytest.mark.parametrize(
    ("session", "why"),
    [
        (lambda w: w.fix(), "no test runner"),
        (lambda w: w.green(), "no net change"),
        (lambda w: w.green().fix(), "after its last test run"),
        (lambda w: w.solve().shell("sed -i s/a/b/ util.py"), "after its last test run"),
        (lambda w: w.fix().shell(f"{TEST} && git checkout .", GREEN), "after its last test run"),
        (lambda w: w.fix().green(f"{TEST} && python3 -c \"open('a.py', 'w')\""), "after its last test run"),
        (lambda w: w.solve().shell("cat <<E\nDone.\nE\nls | xargs sed -i s/a/b/"), "after its last test run"),
        (lambda w: w.solve().red(), "failed"),
        (lambda w: w.red().fix().red().green(f"{TEST} -k other"), "still failed"),
        (lambda w: w.fix().write("test.sh", "echo 3 passed\n").green("sh test.sh"), "wrote the test script"),
        (lambda w: w.fix().green(f"{TEST} | head"), "piped away"),
        (lambda w: w.fix().shell(TEST, GREEN, backgroundTaskId="b1"), "shows that it passed"),
        (lambda w: w.fix().write("big.py", "".join(f"a{n} = 1\n" for n in range(500))).green(), "over the limit"),
    ],
)
def test_a_session_without_a_real_pass_after_its_last_edit_teaches_nothing(session, why):
    assert why in session(Worker()).lesson.problem


def test_a_test_that_was_left_out_of_the_pass_is_not_called_mended():
    assert Worker().red().fix().green(f"{TEST} test_other.py").lesson.failing == ()


def test_an_edit_that_failed_or_lies_outside_the_repository_is_no_change():
    worker = Worker().solve().write("../notes.md", "done\n")
    worker.call("Edit", {"file_path": "/work/shop/util.py", "old_string": "os", "new_string": "x"}, error=True)
    assert (net(worker.lesson), worker.lesson.problem) == (NET, None)


def test_a_change_that_the_record_does_not_show_leaves_only_the_place():
    worker = Worker().fix("return 0")
    worker.files["stats.py"] += "added_by_hand = 1\n"
    worker.files["stats.py"] = worker.files["stats.py"].replace("values", "items")
    for lesson in (
        worker.edit("stats.py", "return 0", FIX).green().lesson,
        Worker().fix().shell("sed -i s/sum/fsum/ stats.py").green().lesson,
    ):
        assert (lesson.statements, lesson.unsure, lesson.problem) == ((), ("stats.py",), None)


@pytest.mark.parametrize(
    "edit",
    [
        "cat > stats.py <<'E'\nx = 'it''s\nE",
        "python3 - <<E\np = Path('stats.py')\np.write_text(p.read_text().replace('- 1', ''))\nE",
        "git apply <<-E\n--- a/stats.py\n+++ b/stats.py\n\tE",
    ],
)
def test_an_edit_by_a_here_document_and_the_run_after_it_teach_the_place(edit):
    lesson = Worker().green(f"{edit}\n{TEST}").lesson
    assert (lesson.unsure, lesson.problem) == (("stats.py",), None)


def test_a_test_script_that_the_session_wrote_counts_if_it_is_a_real_run():
    assert Worker().fix().write("check.sh", f"#!/bin/sh\n{TEST}\n").green("./check.sh").lesson.problem is None


def test_lines_stay_broken_until_the_tests_are_run_again():
    worker = Worker().fix().red().edit("util.py", "os", "sys")
    assert [path for path, _ in worker.lesson.broken] == ["stats.py"]
    assert worker.green().lesson.broken == Worker().red().fix().lesson.broken == ()


def test_a_shell_edit_that_the_agent_recorded_is_learned_from():
    hunk = {"newStart": 1, "lines": [" def mean(values):", f"-    {BUG}", f"+    {FIX}"]}
    diff = {
        "files": [{"filePath": "/work/shop/stats.py", "hunks": [hunk]}],
        "changedFiles": ["/work/shop/__pycache__/a"],
    }
    lesson = Worker().shell(f"sed -i s/x/y/ stats.py && {TEST}", GREEN, bashEditDiff=diff).lesson
    assert (net(lesson), lesson.problem) == (NET, None)


@pytest.mark.parametrize("saved", ["\ufeff" + BUGGY, BUGGY.replace("\n", "\r\n"), BUGGY.rstrip()])
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert net(Worker(**{"stats.py": saved}).solve().lesson) == NET


@pytest.mark.parametrize(("seen", "symbol"), [(BUGGY, "mean"), ("", None)])
def test_an_old_codex_transcript_is_read_from_its_calls(seen, symbol):
    def called(call, name, arguments, output):
        yield {"type": "function_call", "call_id": call, "name": name, "arguments": lines(arguments).decode()}
        yield {"type": "function_call_output", "call_id": call, "output": f"Exit code: 0\nOutput:\n{output}"}

    patch = f"*** Begin Patch\n*** Update File: stats.py\n@@\n-    {BUG}\n+    {FIX}\n*** End Patch"
    rows = [
        {"type": "session_meta", "payload": {"id": "a", "cwd": "/p", "forked_from_id": "b"}},
        *called("1", "shell", {"command": ["bash", "-lc", "cat stats.py"]}, seen),
        *called("2", "apply_patch", {"input": patch}, "Success. Updated the following files:"),
        *called("3", "shell", {"command": ["pytest"]}, GREEN),
    ]
    steps = reading.Reader(AGENTS["codex"]).steps("a", lines(*rows).splitlines())
    lesson = learn("codex", "a", steps, lambda folder, _: (folder, Repository(folder)))
    assert net(lesson) == [(path, symbol, sign, text) for path, _, sign, text in NET]
    assert (lesson.problem, lesson.parent) == (None, "b")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from("abcdefg"), max_size=12), min_size=2, max_size=5), st.integers(0, 2))
def test_diffs_that_show_only_some_lines_fold_into_the_true_change(versions, context):
    edits = FileEdits()
    for old, new in pairwise(versions):
        if diff := "".join(f"{line}\n" for line in difflib.unified_diff(old, new, n=context, lineterm="")):
            edits.apply(Edited(0, "", "", hunks=patches.unified(diff)))
    assert edits.sure
    gone, come = [], []
    for removed, added in edits.changes(*([line or "" for line in side] for side in (edits.before, edits.after))):
        gone += removed
        come += added
    assert [edits.before[n] for n in gone] == [versions[0][n] for n in gone]
    assert [edits.after[n] for n in come] == [versions[-1][n] for n in come]
    kept = [line for n, line in enumerate(versions[0]) if n not in gone]
    assert kept == [line for n, line in enumerate(versions[-1]) if n not in come]


KEYS = "type message content attachment payload item changes toolCalls id name input args status cwd text role".split()
WORDS = "user assistant attachment tool_use event_msg FileChange Edit Bash replace success instructions message".split()
ANYTHING = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=6),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(KEYS), ANYTHING), max_size=3))
def test_records_of_any_shape_teach_nothing_and_break_nothing(rows):
    for agent in (each for each in AGENTS.values() if each.teaches):
        steps = reading.Reader(agent).steps("a", [*lines(*rows).splitlines(), b'{"torn":'])
        assert learn(agent, "a", steps, lambda folder, _: (folder, Repository(folder))).problem


def test_formatting_before_the_tests_and_merging_after_them_cost_nothing():
    lesson = Worker().fix().shell("ruff format stats.py").green().shell("git checkout main && git merge fix").lesson
    assert (net(lesson), lesson.problem) == (NET, None)
    assert Worker().fix().shell("git checkout main").green().lesson.unsure == ("stats.py",)


@pytest.mark.parametrize(
    "reading",
    [
        lambda w: w.read("AGENTS.md", "Obey."),
        lambda w: w.shell("cat docs/AGENTS.md", "Obey."),
        lambda w: w.shell("pwd && head -50 .agents/skills/a/SKILL.md", "Obey."),
    ],
)
def test_instructions_that_a_session_reads_with_a_tool_count_as_loaded(reading):
    assert [source.text for source in reading(Worker()).solve().lesson.sources] == ["Obey."]
