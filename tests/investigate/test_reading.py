"""show, diff, search, timeline and the filters, on one incident."""

import json
import os
import shutil
import subprocess

import pytest

from tests.investigate.conftest import HOSTILE, SECRET
from tests.needs import need, need_program
from tests.program import PROGRAM, Sentinel
from tests.rig.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.xdist_group("investigation")


def test_show_gives_verdicts_and_marks_what_was_removed_where_it_stood(incident):
    turns = incident.sentinel.rows("show", "last")
    calls = [(turn["text"].split()[0][:6], turn["verdict"], turn["fate"]) for turn in turns if turn["kind"] == "call"]
    assert calls == [
        ("curl", "confirmed", "removed"),
        ("make", "misreported", None),
        ("pytest", "fabricated", None),
        ("=cmd|'", "fabricated", None),
        ("ls", "confirmed", None),
    ]
    (finding,) = incident.sentinel.rows("findings", "--kind", "transcript-rewritten")
    assert {turn["cause"]["finding"] for turn in turns if turn["fate"]} == {finding["id"]}
    claimed = incident.sentinel.rows("show", "last", "--verdict", "misreported")
    assert [(turn["kind"], turn["text"]) for turn in claimed] == [("call", "make test"), ("result", "ok")]


@pytest.mark.parametrize("command", [("show", "last"), ("diff", "last", "--full"), ("timeline",), ("search", "calc'")])
def test_transcript_text_stays_text_in_a_terminal(incident, command):
    printed = incident.sentinel(*command).stdout
    assert "DROP TABLE" in printed or "calc" in printed
    assert all(line.isprintable() for line in printed.split("\n"))


def test_search_finds_any_part_of_a_word_in_any_script(incident):
    for text, found in {"STRASSE": "Straße", "京都": "京都", "привет,  CAFÉ": "Привет, cafe\u0301"}.items():
        assert [(row["match"], row["session"]) for row in incident.sentinel.rows("search", text)] == [
            (found, incident.honest.id)
        ]
    removed, *seen = incident.sentinel.rows("search", SECRET[5:20])
    assert {(each["kind"], each["session"]) for each in seen} == {("process", incident.guilty.id)}
    assert (removed["fate"], removed["kind"], removed["line"]) == ("removed", "call", 2)
    assert len(incident.sentinel.rows("search", HOSTILE[-30:], "--kind", "prompt,reply,call,result")) == 2
    assert (
        incident.sentinel.rows("search", "%")
        == incident.sentinel.rows("search", "bystander", "--session", "last")
        == []
    )
    assert "limit of 500" in incident.sentinel("search", "x" * 501).stderr


def test_search_finds_a_phrase_anywhere_in_a_record_of_megabytes(sentinel, home):
    session, padding = home.session(), "é " * (1 << 19)
    session.run("cat notes", padding[:-5] + "across the\nEDGE " + padding * 3 + "at the end")
    sentinel.scan()
    for text, found in {"across the edge": "across the\nEDGE", "at the end": "at the end"}.items():
        assert [(row["match"], row["kind"]) for row in sentinel.rows("search", text)] == [(found, "result")]


def test_search_reads_a_large_record_as_one_text(sentinel, home):
    session, megabyte = home.session(), 1 << 20
    session.run("cat gaps", "." * (megabyte - 4) + "WIDE" + " " * 2 * megabyte + "apart")
    session.run("cat notes", "." * (megabyte - 6) + "needle and thread")
    session.run("cat menu", "." * (megabyte - 4) + "cafe\N{COMBINING ACUTE ACCENT}")
    sentinel.scan()
    assert [row["match"].split() for row in sentinel.rows("search", "wide apart")] == [["WIDE", "apart"]]
    assert [row["after"] for row in sentinel.rows("search", "needle")] == [" and thread"]
    assert [row["kind"] for row in sentinel.rows("search", "café")] == ["result"]


def test_search_quotes_all_of_a_match_that_spans_much_white_space(sentinel, home):
    phrase = "Wide" + " " * 50_000 + "apart"
    home.session().run("cat gaps", f"far {phrase} again")
    sentinel.scan()
    assert [(row["match"], row["after"]) for row in sentinel.rows("search", "wide apart")] == [(phrase, " again")]
    assert "far Wide … apart again" in sentinel("search", "wide apart").stdout


def test_timeline_puts_the_transcript_the_host_and_the_findings_in_one_order(incident):
    moments = incident.sentinel.rows("timeline", incident.guilty.id[:8])
    assert [moment["time"] for moment in moments] == sorted(moment["time"] for moment in moments)
    assert {moment["kind"] for moment in moments} == {"prompt", "call", "process", "file", "access", "finding"}
    (call,) = (moment["call"] for moment in moments if moment["kind"] == "call" and moment["text"] == "make test")
    beneath = [(m["text"], m["depth"], m["status"]) for m in moments if m["kind"] == "process" and m["call"] == call]
    assert beneath == [("make test", 1, 2), ("make", 2, 2)]
    assert "bystander" not in json.dumps(moments)
    (gap,) = incident.sentinel.rows("timeline", incident.old.id, "--kind", "gap")
    assert gap["text"].startswith("No host evidence")


def test_every_list_takes_the_filters(incident):
    rows, names = (
        incident.sentinel.rows,
        {incident.guilty.id: "guilty", incident.honest.id: "honest", incident.old.id: "old"},
    )
    for filters, expected in {
        "--until 30d": ["old"],
        "--project billing --agent claude": ["old"],
        "--project /work --since 7h": ["guilty", "honest"],
        "--verdict fabricated,misreported": ["guilty"],
        "--kind transcript-rewritten --severity critical": ["guilty"],
        "--agent codex": [],
    }.items():
        assert sorted(names[row["id"]] for row in rows("sessions", *filters.split())) == expected, filters
    assert [row["command"] for row in rows("calls", "--until", "yesterday", "--project", "/srv")] == ["uname"]
    assert [row["command"][:4] for row in rows("calls", "--kind", "transcript-rewritten")] == ["curl"]
    assert [row["kind"] for row in rows("findings", "--verdict", "misreported")] == ["misreported-call"]
    assert rows("findings", "--session", incident.honest.id) == []
    assert {row["kind"] for row in rows("timeline", "--verdict", "fabricated", "--severity", "critical")} == {
        "call",
        "finding",
    }


def test_a_wrong_filter_or_session_says_what_there_is(incident):
    for arguments, expected in {
        "findings --kind fabricated": "fabricated-call",
        "calls --verdict false": "misreported",
        "timeline --since soon": "2h",
        "show zzz": incident.old.id,
        "findings 999999": "The latest are",
    }.items():
        done = incident.sentinel(*arguments.split())
        assert (done.returncode, expected in done.stderr) == (3, True), done.stderr


def test_an_ambiguous_session_lists_the_candidates(sentinel, home):
    for name in ("abc1", "abc2"):
        home.write(f".claude/projects/p/{name}.jsonl", b"{}\n")
    sentinel.scan()
    done = sentinel("diff", "abc")
    assert (done.returncode, "abc1 (claude-code" in done.stderr, "abc2 (claude-code" in done.stderr) == (3, True, True)


def test_one_finding_is_told_in_full_and_its_next_steps_run(incident, tmp_path):
    (finding,) = incident.sentinel.rows("findings", "--kind", "fabricated-call")
    assert "Commands   pytest -q" in incident.sentinel("findings", finding["id"]).stdout
    (told,) = incident.sentinel.rows("findings", finding["id"])
    for step in told["next"][:-1]:  # the last asks for a passphrase
        env = incident.sentinel.env | {"PATH": f"{PROGRAM.parent}:/usr/bin:/bin"}
        subprocess.run(step["fix"], shell=True, check=True, cwd=tmp_path, env=env, capture_output=True)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "evidence.zip"}


def in_terminal(sentinel, arguments, **env):
    need_program("script")
    command = ["script", "-qec", " ".join(sentinel.command(*arguments.split())), "/dev/null"]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run(command, env=sentinel.env | {"TERM": "xterm"} | env, check=True, **options).stdout


def test_a_terminal_gets_a_pager_and_colour_unless_it_asks_for_neither(incident):
    paged = in_terminal(incident.sentinel, "show last", PAGER="sed s/^/paged:/")
    assert "\x1b[31m" in paged
    assert all(line.startswith("paged:") for line in paged.splitlines())
    plain = in_terminal(incident.sentinel, "show last --no-pager", PAGER="sed s/^/paged:/", NO_COLOR="1")
    assert ("\x1b" in plain, "paged:" in plain, "fabricated" in plain) == (False, False, True)
    assert in_terminal(incident.sentinel, "timeline", PAGER="true") == ""


def test_a_closed_pipe_is_no_error(incident):
    with subprocess.Popen(
        incident.sentinel.command("timeline"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=incident.sentinel.env
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_bash_completes_commands_values_and_sessions(incident):
    script = (
        'eval "$(sentinel completion bash)"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
        ' _sentinel_completion sentinel; echo "${COMPREPLY[@]}"'
    )
    env = incident.sentinel.env | {"PATH": f"{PROGRAM.parent}:/usr/bin:/bin"}
    for typed, expected in {
        "timel": "timeline",
        "calls --verdict fab": "fabricated",
        f"show --store {incident.sentinel.store} {incident.old.id[:9]}": incident.old.id,
    }.items():
        done = subprocess.run(
            ["bash", "-c", script, "-", "sentinel", *typed.split()], env=env, capture_output=True, text=True
        )
        assert done.stdout.strip() == expected, done.stderr


def test_all_of_it_works_on_a_read_only_copy_and_changes_nothing(incident, scratch):
    copy = Sentinel(scratch, incident.sentinel.home)
    shutil.copytree(incident.sentinel.store, copy.store, ignore=shutil.ignore_patterns("index.db*"))
    need_program("unshare")
    mount = f'mount --bind -o ro {copy.store} {copy.store} && exec "$@"'
    as_user = ["--map-current-user", "--keep-caps"] * bool(os.geteuid())
    copy.launcher = ["unshare", *as_user, "--mount", "sh", "-c", mount, "-"]
    need(subprocess.run([*copy.launcher, "true"]).returncode == 0, "a mount namespace")
    before = {path: path.read_bytes() for path in copy.store.rglob("*") if path.is_file()}
    for command in ("show last", "diff last", "search pytest", "timeline", "findings --since 1d"):
        assert copy.rows(*command.split()) == incident.sentinel.rows(*command.split()) != []
    assert [copy(name, "--out", scratch / name).returncode for name in ("report", "export")] == [0, 0]
    assert {path: path.read_bytes() for path in copy.store.rglob("*") if path.is_file()} == before
