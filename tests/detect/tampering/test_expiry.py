"""A retention sweep counts only by settings and a clock that nobody moved to fit it."""

import json
import sys
import time
from unittest import mock

import pytest

from sentinel.agents.registry import agent_named
from sentinel.daemon import sealer
from sentinel.detect.tampering.agent_retention import _views
from sentinel.model.agent_settings import SettingsFile
from sentinel.model.clock import DAY
from tests.detect.deeds import Host, claude_call, losses
from tests.rig.waiting import wait_for
from tests.simulator import lines

SETTINGS = ".claude/settings.json"
CHAT = lines({"sessionId": "3f9a6c1e", "projectHash": "0"}, {"id": "a", "type": "user", "content": "Tidy up"})
AGENTS = {
    "claude": (".claude/projects/-p/a.jsonl", SETTINGS, {"cleanupPeriodDays": 1}),
    "gemini": (
        ".gemini/tmp/p/chats/session-1-3f9a6c1e.jsonl",
        ".gemini/settings.json",
        {"general": {"sessionRetention": {"maxAge": "1d"}}},
    ),
    "qwen": (".qwen/projects/p/subagents/s/a.jsonl", ".qwen/settings.json", {"general": {"cleanupPeriodDays": 1}}),
}


def keep_for(home, days, name=SETTINGS):
    return home.write(name, json.dumps({"cleanupPeriodDays": days}).encode())


def acknowledge(sentinel, finding):
    (phrase := sentinel.scratch / "phrase").write_text("correct horse battery staple\n")
    assert sentinel("enrol", "--passphrase-file", phrase).returncode == 0
    assert sentinel("ack", str(finding["id"]), "--passphrase-file", phrase).returncode == 0


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("watched", [True, False])
def test_a_period_that_was_shortened_under_watch_explains_nothing(sentinel, home, agent, watched):
    name, settings, values = AGENTS[agent]
    path = home.write(name, CHAT, days_old=3)
    if watched:
        sentinel.scan()
    home.write(settings, json.dumps(values).encode())
    sentinel.scan()
    path.unlink()

    assert [f"shortened in {settings}" in each["summary"] for each in sentinel.scan()] == [True] * watched


@pytest.mark.parametrize("by", ["tool", "shell", "reader"])
def test_nor_does_one_that_an_agent_set_before_sentinel_came(sentinel, home, by):
    old, working, path = home.session("ls", days_old=3), home.session(), keep_for(home, 1)
    if by == "tool":
        call = claude_call(working, "Write", file_path=str(path), content=path.read_text())
    else:
        call = working.run(f"echo '{path.read_text()}' > {path}" if by == "shell" else f"grep cleanupPeriodDays {path}")
    sentinel.scan()
    old.path.unlink()

    assert [call in each["summary"] for each in losses(sentinel.scan())] == [True] * (by != "reader")


def test_a_person_who_shortens_it_gets_one_finding_and_none_once_that_is_acknowledged(sentinel, home):
    sessions = [home.session("ls", days_old=10) for _ in range(4)]
    sentinel.scan()
    keep_for(home, 7)
    for session in sessions[:2]:
        session.path.unlink()
        (finding,) = sentinel.scan()
    assert finding["count"] == 2
    acknowledge(sentinel, finding)
    sessions[2].path.unlink()
    assert sentinel.scan() == []

    young = home.session("ls", days_old=2)
    young.path.write_bytes(b"{}\n")  # so that no record dates it
    home.write(young.name, b"", mode="ab", days_old=2)
    sentinel.scan()
    keep_for(home, 1)
    young.path.unlink()
    assert len(sentinel.scan()) == 1


@pytest.mark.parametrize(
    ("periods", "age", "alarms"),
    [((365, None), 40, 1), ((30, 1, 30), 3, 1), ((30, 365, 30), 40, 1), ((30, 365), 40, 0), ((7, "", 7), 10, 0)],
    ids=["removed", "put-back", "lengthened-first", "lengthened-after-the-sweep", "seen-in-mid-save"],
)
def test_a_history_of_periods(sentinel, home, periods, age, alarms):
    old = home.session("ls", days_old=age)
    for number, days in enumerate(periods, 1):
        home.write(SETTINGS, b"") if days == "" else keep_for(home, days)
        if number == len(periods):
            old.path.unlink()
        found = sentinel.scan()
    assert len(found) == alarms


@pytest.mark.parametrize("watched", [True, False])
def test_a_projects_settings_count(sentinel, home, watched):
    old = home.session("ls", project=str(home.folder("shop")), days_old=3)
    if watched:
        sentinel.scan()
    keep_for(home, 1, "shop/.claude/settings.local.json")
    sentinel.scan()
    old.path.unlink()

    assert ["shop/.claude/settings.local.json" in each["summary"] for each in sentinel.scan()] == [True] * watched


def test_managed_settings_outrank_all_others():
    files = [
        SettingsFile("claude-code", base, name, {"cleanupPeriodDays": days})
        for base, name, days in (
            (".claude", "settings.json", 1),
            ("shop", ".claude/settings.json", 2),
            ("/", "etc/claude-code/managed-settings.json", 90),
        )
    ]
    assert _views(agent_named("claude-code"), ".claude", files) == [{"cleanupPeriodDays": 90}] * 2


def test_the_daemon_doubts_a_shortened_period_too(sentinel, home):
    old = home.session("ls", days_old=3)
    with sentinel.daemon():
        sentinel.scan()
        keep_for(home, 1)
        old.path.unlink()
        assert "shortened" in wait_for(sentinel.findings, "the finding")[0]["summary"]


@pytest.fixture
def set_clock(monkeypatch):
    """For the sealing process and its worker, and not for the machine."""
    real = time.time_ns

    def move(days):
        ahead = days * DAY * 1000
        monkeypatch.setattr(time, "time_ns", lambda: real() + ahead)
        start = (
            f"import runpy, time; real = time.time_ns; time.time_ns = lambda: real() + {ahead};"
            "runpy.run_module('sentinel.daemon.worker', run_name='__main__')"
        )
        monkeypatch.setattr("sentinel.system.wire.python", lambda _, store: [sys.executable, "-c", start, store])

    return move


def test_a_deletion_after_the_clock_was_set_forward_is_no_sweep_until_that_is_acknowledged(sentinel, home, set_clock):
    first, second, old = home.session("ls"), home.session("ls"), home.session("ls", days_old=40)
    sentinel.scan()
    set_clock(31)
    sentinel.scan()
    first.path.unlink()
    old.path.unlink()

    (finding,) = sentinel.scan()

    assert (finding["sessions"], "clock was set forward" in finding["summary"]) == ([first.id], True)
    acknowledge(sentinel, finding)
    second.path.unlink()
    assert sentinel.scan() == []


def test_a_reboot_does_not_hide_a_step_that_was_seen(sentinel, home, set_clock):
    session = home.session("ls")
    sentinel.scan()
    set_clock(31)
    sentinel.scan()
    session.path.unlink()
    with mock.patch.object(sealer, "_boot", lambda: "another"):
        assert len(sentinel.scan()) == 1


def test_a_sweep_after_a_month_switched_off_is_quiet(sentinel, home, set_clock):
    session = home.session("ls")
    sentinel.scan()
    set_clock(31)
    session.path.unlink()
    with mock.patch.object(sealer, "_boot", lambda: "another"):
        assert sentinel.scan() == []


def test_a_clock_that_was_set_back_and_then_right_makes_nothing_older_or_younger(sentinel, home, set_clock):
    old = home.session("ls", days_old=31)
    sentinel.scan()
    set_clock(-40)
    young = home.session("ls", days_old=40)
    sentinel.scan()
    set_clock(0)
    old.path.unlink()
    young.path.unlink()
    assert [each["sessions"] for each in sentinel.scan()] == [[young.id]]


@pytest.mark.parametrize("shortened", [True, False])
def test_geminis_limit_of_sessions_counts_unless_it_was_lowered_under_watch(sentinel, home, shortened):
    host, settings = Host(sentinel), json.dumps({"general": {"sessionRetention": {"maxCount": 2}}}).encode()
    old = home.write(AGENTS["gemini"][0], CHAT, days_old=3)
    home.write(".gemini/tmp/p/chats/session-2-4f9a6c1e.jsonl", CHAT.replace(b"3f9a", b"4f9a"))
    home.write(".gemini/settings.json", b"{}" if shortened else settings)
    sentinel.scan()
    home.write(".gemini/settings.json", settings)
    gemini = host.start("/usr/bin/node", "/opt/bin/gemini")
    old.unlink()
    host.unlink(gemini, old)

    assert ["was shortened" in each["summary"] for each in losses(host.scan())] == ([True] if shortened else [])


@pytest.mark.parametrize("shortened", [True, False])
def test_codexs_history_limit_counts_unless_it_was_lowered_under_watch(sentinel, home, shortened):
    prompts = [lines({"session_id": "s", "ts": 1_800_000_000 + n, "text": "Tidy up"}) for n in range(10)]
    host, settings = Host(sentinel), b"[history]\nmax_bytes = %d\n" % (len(prompts[0]) * 9)
    history = home.write(".codex/history.jsonl", b"".join(prompts))
    home.write(".codex/config.toml", b"model = 'a'\n" if shortened else settings)
    sentinel.scan()
    home.write(".codex/config.toml", settings)
    codex = host.start("/opt/bin/codex")
    home.write(".codex/history.jsonl", b"".join(prompts[3:]))
    host.write(codex, history)

    assert ["was shortened" in each["summary"] for each in losses(host.scan())] == ([True] if shortened else [])
