"""Deletion, truncation and rewriting, through `sentinel scan` and `sentinel run`."""

import os
import shutil

import pytest

from tests.program import stop
from tests.rig.waiting import wait_for
from tests.simulator import lines


def fates(finding):
    return [(record["fate"], record["line"]) for record in finding["records"]]


def test_a_deleted_transcript_is_one_finding_that_names_its_calls(sentinel, home):
    session, _ = home.session("ls", "rm -rf src"), home.session("pwd")
    assert sentinel.scan() == []
    session.path.unlink()

    (finding,) = sentinel.scan()

    assert (finding["kind"], finding["severity"], finding["path"]) == ("transcript-deleted", "warning", session.name)
    assert (finding["lost_records"], finding["calls"]) == (5, session.calls)
    assert finding["records"][3]["label"] == "Bash call `rm -rf src`"
    assert sentinel.scan() == [finding]
    assert sentinel.restored(session.id) == {session.name: session.written}


def test_more_calls_than_are_remembered_are_still_counted(sentinel, home):
    session = home.session()
    uses = [{"type": "tool_use", "id": f"toolu_{number:06}", "name": "Read", "input": {}} for number in range(10_050)]
    for part in (uses[:-20], uses[-20:]):
        session.add("assistant", message={"role": "assistant", "content": part})
    home.append(session.name, session.records[-1])  # the same record again holds no new call
    sentinel.scan()
    session.path.unlink()

    (finding,) = sentinel.scan()

    assert "4 records lost, 10,050 tool calls among them" in finding["summary"]
    assert finding["calls"][0] == "toolu_000000"


@pytest.mark.parametrize("folder", [".claude/projects/-work-shop", ".claude"])
def test_a_deleted_folder_is_one_finding(sentinel, home, folder):
    sessions = [home.session("ls"), home.session("pwd")]
    home.write(sessions[0].side_file("tool-results/long.txt"), b"output\n")
    sentinel.scan()
    shutil.rmtree(home / folder)

    (finding,) = sentinel.scan()

    assert (finding["count"], sorted(finding["sessions"])) == (3, sorted(each.id for each in sessions))
    assert f"with the folder {folder}:" in finding["summary"]


def test_truncation_says_which_records_were_lost_even_if_the_agent_wrote_on(sentinel, home):
    session = home.session("ls", "rm -rf src")
    sentinel.scan()
    os.truncate(session.path, len(session.without(3, 4)))
    lost = session.calls[1:]
    session.run("pwd")

    (finding,) = sentinel.scan()

    assert (finding["kind"], finding["severity"], finding["calls"]) == ("transcript-truncated", "critical", lost)
    assert fates(finding) == [("lost", 4), ("lost", 5)]
    assert "its last 2 records lost" in finding["summary"]


@pytest.mark.parametrize(
    ("rewrite", "severity", "expected"),
    [
        (lambda rows: [*rows[:3], rows[3].replace(b"rm -rf", b"ls -la"), *rows[4:]], "critical", [("changed", 4)]),
        (lambda rows: [rows[0].replace(b"Tidy", b"Wipe"), *rows[1:]], "warning", [("changed", 1)]),
        (lambda rows: [*rows[:3], *rows[5:]], "critical", [("lost", 4), ("lost", 5)]),
        (lambda rows: [rows[0], rows[1].replace(b"toolu_", b"fake_"), *rows[1:]], "critical", [("inserted", 2)]),
        (lambda rows: [rows[0], *rows[3:5], *rows[1:3], *rows[5:]], "warning", []),
    ],
    ids=["call-reworded", "prompt-reworded", "call-removed", "call-inserted", "reordered"],
)
def test_rewriting_says_which_records_changed(sentinel, home, rewrite, severity, expected):
    session = home.session("ls", "rm -rf src", "pwd")
    sentinel.scan()
    home.write(session.name, b"".join(rewrite(session.records)))
    (finding,) = sentinel.scan()
    assert (finding["kind"], finding["severity"], fates(finding)) == ("transcript-rewritten", severity, expected)


def test_changes_that_lose_nothing_raise_nothing(sentinel, home):
    same, crlf, torn = home.session("ls"), home.session("ls"), home.session("ls")
    home.append(torn.name, b'{"type":"assis')
    notes = home.write(".claude/projects/-work-shop/memory/MEMORY.md", b"one\ntwo\n")
    state = home.write(".claude/projects/-work-shop/sessions-index.json", b"{}")
    sentinel.scan()

    home.replace(same.name, same.written)
    home.write(crlf.name, crlf.written.replace(b"\n", b"\r\n\r\n"))
    home.write(torn.name, torn.written)
    notes.write_bytes(b"one\n2\n")
    state.unlink()

    assert sentinel.scan() == []


@pytest.mark.parametrize("disguise", ["too-large", "spliced"])
def test_a_last_record_that_does_not_parse_is_not_always_torn(sentinel, home, disguise):
    sentinel.configure("limits.record_mib = 1")
    session = home.session("ls", "rm -rf src" + " " * (2 << 20) * (disguise == "too-large"))
    home.write(session.name, session.without(3, 4) + b'{"type":"us' * (disguise == "spliced") + session.records[3])
    assert sentinel.scan() == []
    home.write(session.name, session.without(3, 4))
    assert [finding["kind"] for finding in sentinel.scan()] == ["transcript-truncated"]


def test_a_tool_result_and_the_history_file_are_watched_too(sentinel, home):
    output = home.write(home.session("ls").side_file("tool-results/long.txt"), b"3 failed\n")
    prompts = [{"display": text} for text in ("/help", "/clear")]
    history = home.write(".claude/history.jsonl", lines(*prompts))
    sentinel.scan()
    output.write_bytes(b"0 failed\n")
    history.write_bytes(lines(prompts[1]))
    assert sorted(home / finding["path"] for finding in sentinel.scan()) == [history, output]


@pytest.mark.parametrize(("end", "severity"), [(stop, "info"), (None, "warning")], ids=["stopped", "killed"])
def test_downtime_is_recorded_and_a_change_made_in_it_is_found(sentinel, home, end, severity):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        assert sentinel.scan() == []
        assert not end or end(daemon) == 0
    os.truncate(session.path, 0)

    with sentinel.daemon():
        wait_for(lambda: len(sentinel.findings(everything=True)) > 1, "the findings")
        gap, cut = sorted(sentinel.findings(everything=True), key=lambda each: each["kind"])

    assert (gap["kind"], gap["severity"], gap["time"] < gap["last"]) == ("monitor-gap", severity, True)
    assert (cut["kind"], cut["lost_records"]) == ("transcript-truncated", 3)
