import uuid

from sentinel.agents.base import Loss, Place, Role
from sentinel.agents.codex import Codex
from tests.rig.waiting import wait_for
from tests.scope.projects import codex_prompt, prompt, rollout, stored

ONE, TWO = str(uuid.uuid4()), str(uuid.uuid4())


def without(home, path, word):
    home.write(path, b"".join(line for line in path.read_bytes().splitlines(True) if word not in line))


def test_the_loss_of_another_project_s_line_is_found_and_that_of_an_excluded_one_is_not(sentinel, home, acme, blog):
    hidden, shown = home.session(project=str(acme)), home.session(project=str(blog))
    for number in range(2):
        prompt(home, acme, hidden.id, f"HIDDEN {number}")
        history = prompt(home, blog, shown.id, f"SHOWN {number}")
    assert sentinel.scan() == []
    without(home, history, b"HIDDEN 0")
    assert sentinel.scan() == []
    without(home, history, b"SHOWN 0")
    assert [(each["kind"], each["path"]) for each in sentinel.scan()] == [
        ("transcript-rewritten", ".claude/history.jsonl")
    ]
    assert "HIDDEN" not in stored(sentinel)


def test_a_line_is_not_sealed_while_it_is_being_written(sentinel, home, acme):
    home.write(".claude/history.jsonl", b'{"display":"HIDDEN",')
    sentinel.scan()
    home.append(".claude/history.jsonl", b'"project":"%s"}\n' % bytes(acme))
    assert sentinel.scan() == []
    assert "HIDDEN" not in stored(sentinel)


def test_a_prompt_waits_for_its_transcript_and_holds_up_no_other(sentinel, home, acme, blog):
    rollout(home, blog, known := str(uuid.uuid4()))
    with sentinel.daemon():
        for session, text in ((ONE, "HIDDEN"), (TWO, "LATE"), (known, "SHOWN")):
            codex_prompt(home, session, text, age=0)
        wait_for(lambda: "SHOWN" in stored(sentinel), "the last line")
        rollout(home, acme, ONE)
        rollout(home, blog, TWO)
        wait_for(lambda: "LATE" in stored(sentinel), "the line that waited")
        sentinel.scan()
        assert sentinel.findings(everything=True) == []
    assert "HIDDEN" not in stored(sentinel)
    assert ONE not in stored(sentinel)


def test_an_excluded_session_s_lines_stay_out_once_its_transcript_is_gone(sentinel, home, acme, blog):
    path = rollout(home, acme, ONE)
    codex_prompt(home, ONE, "HIDDEN")
    sentinel.scan()
    path.unlink()
    rollout(home, blog, TWO)
    codex_prompt(home, TWO, "SHOWN")
    sentinel.scan()
    assert [each["kind"] for each in sentinel.findings(everything=True)] in ([], ["monitor-gap"])
    assert ONE not in stored(sentinel)


def test_a_prompt_with_no_transcript_shows_the_loss_without_its_text(sentinel, home, acme, blog):
    codex_prompt(home, ONE, "UNPLACED")
    assert "the text of 1 line in .codex/history.jsonl" in sentinel("scan", "--home", home.path).stderr
    assert [each["session"] for each in sentinel.findings(everything=True)] == [ONE]
    assert "UNPLACED" not in stored(sentinel)
    rollout(home, blog, ONE)
    sentinel.scan()
    assert "UNPLACED" in stored(sentinel)
    assert "transcript-rewritten" not in [each["kind"] for each in sentinel.findings(everything=True)]


def test_codex_s_trimming_is_known_with_excluded_lines_in_the_file():
    old, new = b"a" * 99, b"b" * 99
    loss = Loss(
        *("rewritten", "history.jsonl", Place(Role.HISTORY), 0, 0, lambda: iter([old, new]), lambda: iter([new])),
        *([old], [], True, True, []),
        settings={"history.max_bytes": 1000},
        masked=lambda: (900, 700),
    )
    assert "trimming" in Codex().explain(loss)
