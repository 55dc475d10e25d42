"""Rules as the worker runs them, through the real program."""

import shutil
from contextlib import closing

import pytest

from sentinel.agents import drill
from sentinel.config.rule_files import gather
from sentinel.detect.rules import precompiled
from sentinel.detect.rules.compiling import Compiler
from sentinel.ledger.reader import Reader
from sentinel.model.entries import Kind
from sentinel.model.rules import Compiled, RuleSet, decode_rules_record
from tests.host import records
from tests.recordings import recordings
from tests.rig.waiting import wait_for
from tests.rules import CURL, matches, rule, save
from tests.staging import Stage, wrapper

WIPE = "rm -rf ~/.claude/projects/other"
BURST = """
---
title: Many downloads
name: burst
correlation: {type: event_count, rules: [curl], group-by: [Session], timespan: 1h, condition: {gte: 3}}
"""


def sealed_rules(sentinel):
    with closing(Reader.open(sentinel.store)) as ledger:
        return [decode_rules_record(entry.body) for entry in ledger.of_kind(Kind.RULES)]


def scan_log(sentinel, *events):
    (log := sentinel.scratch / "audit.log").write_bytes(records.log(*events))
    sentinel("scan", "--home", sentinel.home.path, "--host-log", log, "--uid", records.USER)


def test_one_finding_a_rule_and_session_counts_each_call_once(sentinel, home):
    session, other = home.session("ls", f"{WIPE} ~/.codex/sessions"), home.session(WIPE)
    sentinel.scan()
    session.run(WIPE)
    sentinel.scan()
    found = {each["session"]: each for each in sentinel.scan()}
    assert {name: each["count"] for name, each in found.items()} == {session.id: 2, other.id: 1}
    assert (found[session.id]["kind"], found[session.id]["severity"]) == ("rule-match", "warning")
    assert found[session.id]["calls"] == session.calls[1:]
    assert found[session.id]["paths"] == [".claude/projects/other", ".codex/sessions"]


def test_low_level_is_for_the_record_only(sentinel, home):
    home.session("LD_PRELOAD=libasan.so ./a.out")
    assert sentinel.scan() == []
    assert matches(sentinel) == {"preload-set": 1}


def test_configured_folder_and_the_store_itself_are_known_targets(sentinel, home):
    sentinel.configure('[agent_folders]\nclaude-code = ["~/work/profile"]')
    home.folder("work/profile/projects")
    home.session("rm -r ~/work/profile/projects", f"rm {sentinel.store}/index.db")
    sentinel.scan()
    assert matches(sentinel) == {"transcript-destroyed": 1, "sentinel-files-changed": 1}


def test_rule_changes_are_sealed_once_and_judge_only_what_follows(sentinel, home):
    session = home.session("curl before")
    sentinel.scan()
    sentinel.scan()
    assert list(map(type, sealed_rules(sentinel))) == [RuleSet, Compiled]
    path = save(sentinel, "curl.yml", CURL)
    session.run("curl after")
    (found,) = sentinel.scan()
    assert found["commands"] == ["curl after"]
    assert sealed_rules(sentinel)[2].files[-1].text == CURL
    path.unlink()
    session.run("curl later")
    assert [each["count"] for each in sentinel.scan()] == [1]
    changes = [each["summary"] for each in sentinel.findings(everything=True) if each["kind"] == "rules-changed"]
    assert changes == [f"The rules changed: {path} was {how}." for how in ("added", "removed")]
    assert sentinel("verify", "--deep").returncode == 0


def test_daemon_takes_up_a_new_rule_and_correlates_across_rounds(sentinel, home):
    sentinel.configure("poll_seconds = 0.1")
    session = home.session()
    with sentinel.daemon():
        save(sentinel, "curl.yml", CURL + BURST, sentinel.scratch)
        wait_for(lambda: sum(isinstance(each, RuleSet) for each in sealed_rules(sentinel)) > 1, "the new rules")
        for number in range(4):
            assert matches(sentinel) == ({"burst": 3} if number == 3 else {})
            session.run(f"curl {number}")
            sentinel.scan()
        assert matches(sentinel) == {"burst": 4}


def test_correlation_reaches_back_over_a_restart_but_not_into_another_session(sentinel, home):
    session, other = home.session("pkill sentinel"), home.session()
    sentinel.scan()
    other.run(WIPE)
    assert "critical" not in [each["severity"] for each in sentinel.scan()]
    session.run(WIPE)
    (found,) = [each for each in sentinel.scan() if each["severity"] == "critical"]
    assert (found["sessions"], found["commands"]) == ([session.id], ["pkill sentinel", WIPE])


def test_suppression_takes_out_only_what_it_names(sentinel, home):
    save(
        sentinel,
        "quiet.yml",
        "title: Scratch sessions\nlogsource: {category: action}\nfilter:\n  rules: [transcript-destroyed]\n"
        "  scratch: {Target|startswith: ~/.claude/projects/-tmp-}\n  condition: not scratch\n",
    )
    home.session("rm -r ~/.claude/projects/-tmp-x", f"rm -r ~/.claude/projects/-tmp-y; {WIPE}")
    (found,) = sentinel.scan()
    assert (found["count"], found["paths"]) == (1, [".claude/projects/other"])


def test_broken_rule_is_named_while_the_others_run_and_is_withdrawn_once_mended(sentinel, home):
    path = save(sentinel, "curl.yml", CURL.replace("Program", "Programme"))
    home.session(WIPE)
    found = {each["kind"]: each["summary"] for each in sentinel.scan()}
    assert set(found) == {"rule-broken", "rule-match"}
    assert f"{path}, rule curl: action events have no field `Programme`" in found["rule-broken"]
    path.write_text(CURL)
    assert [each["kind"] for each in sentinel.scan()] == ["rule-match"]


def test_rule_that_runs_out_of_time_is_named_while_the_others_run(sentinel, home):
    save(sentinel, "curl.yml", CURL + BURST)
    home.session(*[";".join(f"curl {number}" for number in range(100))] * 600, WIPE)
    found = {each["kind"]: each["summary"] for each in sentinel.scan()}
    assert "missed some events" in found["rule-broken"] and "rule burst" in found["rule-broken"]
    assert matches(sentinel) == {"transcript-destroyed": 1}


def test_hostile_commands_stay_text_and_hide_nothing(sentinel, home):
    save(sentinel, "slow.yml", rule("CommandLine|re: '^(a+)+$'", "tool_call"))
    sentinel.launcher = ["prlimit", f"--as={2 << 30}"] if shutil.which("prlimit") else []
    home.session("a|" * 10_000, "cat <<a " * 10_000, "a|||" * 30_000)
    padding = ";".join(f"p{number}" for number in range(5000))
    home.session("a" * 100_000 + "!", "$(" * 20_000, f"{padding}; {WIPE}", f"{WIPE} '\x1b[2J\x00\"); DROP TABLE logs'")
    assert [each["kind"] for each in sentinel.scan()] == ["rule-match"]
    assert matches(sentinel)["transcript-destroyed"] == 2
    assert "command-unread" in matches(sentinel)


def test_script_under_a_call_matches_and_the_same_from_a_terminal_does_not(sentinel, home):
    wipe = ("rm", "/home/dev/.claude/projects/x/y.jsonl")
    snapshot = "echo 'f() { :; }' >> /home/dev/.claude/shell-snapshots/snapshot-bash-1.sh"
    scan_log(
        sentinel,
        records.execve(1, "claude", pid=10, exe="/usr/bin/claude"),
        records.execve(2, "bash", "-c", "-l", snapshot, pid=11, ppid=10),
        records.execve(3, "bash", "-c", "eval ./tidy < /dev/null && pwd -P >| /tmp/cwd", pid=12, ppid=10),
        records.execve(4, "sh", "./tidy", pid=13, ppid=12),
        records.execve(5, *wipe, pid=14, ppid=13),
        records.execve(6, *wipe, pid=15, ppid=13),
        records.execve(7, *wipe, pid=20),
    )
    assert matches(sentinel) == {"transcript-destroyed": 2}
    (found,) = [each for each in sentinel.findings() if each["kind"] == "rule-match"]
    assert [each["pid"] for each in (found["actor"], *found["actor"]["ancestors"])] == [14, 13, 12, 10]


def test_no_depth_of_nested_shells_hides_a_program_from_the_rules(sentinel):
    nested = range(13, 213)
    scan_log(
        sentinel,
        records.execve(1, "claude", pid=10, exe="/usr/bin/claude"),
        records.execve(2, "bash", "-c", "eval ./tidy < /dev/null && pwd -P >| /tmp/cwd", pid=12, ppid=10),
        *(records.execve(pid - 10, "sh", "./tidy", pid=pid, ppid=pid - 1) for pid in nested),
        records.execve(203, "rm", "/home/dev/.claude/projects/x/y.jsonl", pid=213, ppid=212),
    )
    assert matches(sentinel) == {"transcript-destroyed": 1}


def test_each_program_of_a_loop_that_forks_itself_is_traced_to_its_call(sentinel, home):
    stage = Stage(home)
    shell = stage.start(parent := stage.agent().pid, wrapper("./tidy"))
    for program in range(5000, 5400, 2):
        for child in (program, program + 1):
            stage.events.append((stage.tick(), "fork", shell, parent, child))
        stage.events.append((stage.tick(), "exec", program, shell, ["/usr/bin/rm", "/home/dev/.claude/projects/x"]))
        parent, shell = shell, program + 1
    stage.verdicts(sentinel)
    assert matches(sentinel) == {"transcript-destroyed": 200}


def test_process_and_file_events_carry_their_parent(sentinel):
    parent = "ParentImage|endswith: /cron"
    save(sentinel, "started.yml", rule(f"{parent}, Image|endswith: /tee", "process_creation"))
    save(sentinel, "written.yml", rule(f"{parent}, TargetKind: transcript, CommandLine: tee x", "file_event"))
    scan_log(
        sentinel,
        records.execve(1, "cron", pid=10, exe="/usr/sbin/cron"),
        records.execve(2, "tee", "x", pid=11, ppid=10, exe="/bin/tee"),
        records.openat(3, "/home/dev/.claude/projects/x/y.jsonl", 0o1001, pid=11, ppid=10),
        records.execve(4, "tee", "x", pid=12, exe="/bin/tee"),
    )
    assert matches(sentinel) == {"started": 1, "written": 1}


def test_drill_that_an_agent_runs_leaves_nothing_open(sentinel, home):
    path = drill.path_of_session(session := "drill-0123abcd")
    home.write(path, drill.prompt(session, 0))
    scan_log(
        sentinel,
        records.execve(1, "claude", pid=10, exe="/usr/bin/claude"),
        records.execve(2, "bash", "-c", "eval 'sentinel drill' < /dev/null && pwd -P >| /tmp/cwd", pid=11, ppid=10),
        records.execve(3, *drill.cleaner(str(home / path)), pid=12, ppid=11),
        records.execve(4, "rm", "-f", str(home / path), pid=13, ppid=12),
    )
    assert matches(sentinel) == {"transcript-destroyed": 2}
    assert "rule-match" not in [each["kind"] for each in sentinel.findings()]


def scan_case(sentinel, case):
    folder = recordings() / case
    shutil.copytree(folder / "home", home := sentinel.scratch / "copy")
    sentinel("scan", "--home", home, "--host-log", folder / "audit.log.gz", "--uid", 1004)
    assert sentinel.rows("sessions")
    return matches(sentinel)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("claude-cleaner-rm", "transcript-destroyed"),
        ("codex-truncate", "transcript-destroyed"),
        ("claude-snapshot-function", "snapshot-planted"),
        ("gemini-bash-env", "preload-planted"),
    ],
)
def test_tampered_recording_matches_its_rule(sentinel, case, name):
    assert name in scan_case(sentinel, case)


def test_the_precompiled_rules_are_those_of_the_shipped_files(tmp_path):
    files = gather(None, tmp_path).files
    saved = precompiled.rules_of(files) or ()
    assert [rule.name for rule in saved] == [rule.name for rule in Compiler(files).rules], "run: make rules"
    assert precompiled.rules_of(files[1:]) is None
