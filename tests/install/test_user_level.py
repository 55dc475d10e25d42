import json

import pytest

from tests.install.using import (
    SECRET,
    alarm,
    await_new_daemon,
    caught_deletion,
    caught_scheduled_cleaners,
    journal,
    running_agent,
    sealed_session,
    settled_findings,
    start_desktop,
    start_webhook,
    status,
)
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("installed")

STORE = "/home/dev/.local/share/sentinel/store"
DROP_INS = "/home/dev/.config/systemd/user/sentinel.service.d"
PASSPHRASE = "--passphrase-file ~/passphrase"
REBUILD = f"""
import sqlite3
from pathlib import Path
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model.entries import Draft, Kind
store = Path("{STORE}")
old = Reader.open(store)
kept = [Draft(Kind(e.kind), e.body, e.stream) for e in old.entries(1, old.size()) if e.kind != Kind.FINDING]
first = old.leaf(0)
old.close()
from sentinel.ledger import keys, merkle, note
db = sqlite3.connect(store / "ledger.db")
verifier = note.Verifier.parse(db.execute("SELECT key FROM logs").fetchone()[0])
signed = keys.load_key(store, verifier).sign(str(note.Checkpoint(verifier.name, 1, merkle.leaf_hash(first))))
db.executescript("DELETE FROM entries WHERE number > 0; DELETE FROM bodies WHERE entry > 0; DELETE FROM nodes;"
                 "DELETE FROM streams WHERE number > 1")
db.execute("UPDATE logs SET checkpoint = ?", (signed,))
db.commit()
db.close()
writer = Writer.open(store)
writer.append(kept * 2)
writer.close()
for index in store.glob("index.db*"):
    index.unlink()
"""


@pytest.fixture(scope="module")
def installed(container):
    container.write("/home/dev/passphrase", "correct horse\n")
    container.write("/home/dev/.claude/projects/-home-dev-old/old.jsonl", "{}\n" * 1000)
    start_desktop(container)
    start_webhook(container)
    plan = container.sh("sentinel install --dry-run", "dev").stdout
    assert "The first import is 1 file, 2.9 KiB" in plan and "sentinel.service" in plan
    assert "/home/dev/.claude/settings.json" in plan
    assert container.sh("ls -A ~/.config ~/.local", "dev", check=False).stdout == ""
    container.sh(f"CLAUDE_CONFIG_DIR=~/work-profile sentinel install {PASSPHRASE}", "dev")
    return container


@pytest.fixture
def box(installed):
    yield installed
    installed.sh("systemctl --user start sentinel", "dev")  # the test may have failed with it stopped
    if found := settled_findings(installed):
        installed.sh(f"sentinel ack {' '.join(str(row['id']) for row in found)} {PASSPHRASE}", "dev")


def test_it_starts_at_once_and_says_what_the_level_leaves_open(box):
    shown = box.sh("sentinel status", "dev").stdout
    assert "an agent can stop the daemon" in shown and "an altered agent would pass unseen" in shown
    assert status(box)["witnesses"] == ["claude-code"]
    assert (status(box)["protection"], status(box)["state"]) == ("user", "ok")
    assert "are anchored" in box.sh("sentinel verify", "dev").stdout


def test_the_command_that_isolates_it_works_as_printed(box):
    (fix,) = {note["fix"] for note in status(box)["notes"] if "--isolated" in (note["fix"] or "")}
    box.write("/etc/sudoers.d/dev", "dev ALL=(ALL) NOPASSWD: ALL\n", "root")
    planned = box.sh(f"{fix} --dry-run", "dev", check=False)
    box.sh("rm /etc/sudoers.d/dev")
    assert "Carry over the store" in planned.stdout


def test_a_bad_setting_is_named_as_the_reason_why_it_is_down(box):
    box.write("/home/dev/.config/sentinel/config.toml", "pol_seconds = 1\n")
    box.sh("systemctl --user stop sentinel", "dev")
    shown = status(box)
    box.sh(f"EDITOR=rm; {shown['next']} && {shown['problems'][1]['fix']}", "dev")
    assert "`pol_seconds`" in shown["problems"][0]["text"]


def test_a_passphrase_file_is_read_before_anything_changes(box):
    refused = box.sh("sentinel install --passphrase-file ~/missing", "dev", check=False)
    assert (refused.returncode, refused.stdout) == (3, "")


def test_a_folder_that_the_shell_named_is_watched_also_after_an_upgrade(box):
    before = status(box)["pid"]
    box.sh("sentinel install", "dev")
    assert status(box)["pid"] != before
    sealed_session(box, "/home/dev/work-profile")
    assert settled_findings(box) == []


def test_a_deletion_is_caught_and_alerted_without_the_transcripts_text(box):
    finding = caught_deletion(box)
    line = f"{finding['id']}: A transcript was deleted"
    wait_for(lambda: line in journal(box, "SENTINEL_ALERT=warning"), "the alert in the journal")
    wait_for(lambda: line in (box / "/home/dev/shown").read_text(), "the notification")
    assert SECRET not in journal(box, "") + (box / "/home/dev/shown").read_text()


def test_cleaners_in_the_crontab_and_in_at_are_found(box):
    caught_scheduled_cleaners(box)


def test_a_kill_is_a_warning_and_a_clean_stop_or_logout_is_none(box):
    for restart in ("systemctl --user -M dev@ restart sentinel", "systemctl restart user@61000"):
        before = status(box)["pid"]
        with running_agent(box):
            box.sh(restart)
        await_new_daemon(box, before)
        assert box.rows("findings") == []
    box.sh(f"kill -KILL {(before := status(box)['pid'])}", "dev")
    await_new_daemon(box, before)
    assert "killed" in alarm(box, "monitor-gap")["summary"]
    box.sh("sentinel verify --deep", "dev")


def test_the_drill_catches_its_forged_call_with_no_root(box):
    assert {row["stage"]: row["result"] for row in box.rows("drill")} == dict.fromkeys(
        ("forged call", "truncation", "deletion", "cleaner"), "caught"
    )
    assert box.rows("findings") == []


def test_an_agent_that_came_later_gets_a_command_that_connects_it(box):
    box.sh("mkdir ~/.codex", "dev")
    (fix,) = [note["fix"] for note in status(box)["notes"] if "codex" in note["text"]]
    box.sh(fix, "dev")
    assert status(box)["witnesses"] == ["claude-code", "codex"]


def test_a_daemon_that_is_switched_off_says_so_at_once_and_status_has_a_fix_that_works(box):
    settings = "/home/dev/.config/sentinel/config.toml"
    box.write(settings, '[alerts]\nurls = ["json://127.0.0.1:8099"]\nheartbeat_url = "http://127.0.0.1:8099/beat"\n')
    box.sh("systemctl --user restart sentinel", "dev")
    wait_for(lambda: "GET /beat" in (box / "/root/posted").read_text(), "the heartbeat")
    box.sh(": > /root/posted")
    with running_agent(box):
        box.sh("systemctl --user disable --now sentinel", "dev")
    (finding,) = box.rows("findings")
    assert "stopped while Claude Code" in finding["summary"]
    assert "Sentinel was not watching" in (box / "/root/posted").read_text()

    (group,) = json.loads((box / "/home/dev/.claude/settings.json").read_text())["hooks"]["Stop"]
    box.sh(group["hooks"][0]["command"], "dev", feed="{}")
    wait_for(lambda: status(box)["running"], "the hook to bring it back")
    (problem,) = status(box)["problems"]
    box.sh(problem["fix"], "dev")
    assert box.sh("systemctl --user is-enabled sentinel", "dev").stdout == "enabled\n"

    unit = "~/.config/systemd/user/sentinel.service"
    box.sh(f"ln -sf /dev/null {unit}; systemctl --user daemon-reload; systemctl --user stop sentinel", "dev")
    box.sh(f"rm {settings}; {status(box)['next']}", "dev")
    assert status(box)["running"] and status(box)["problems"] == []


def test_a_daemon_that_was_killed_and_kept_down_is_alerted(box):
    box.write(f"{DROP_INS}/slow.conf", "[Service]\nRestartSec=1h\n")  # so that it is not back before the stop
    box.sh(f"systemctl --user daemon-reload; kill -KILL {status(box)['pid']}; systemctl --user stop sentinel", "dev")
    box.sh(f"rm -r {DROP_INS}; systemctl --user daemon-reload", "dev")
    wait_for(lambda: "cannot seal or judge" in journal(box, "SENTINEL_ALERT=warning"), "the alert")
    box.sh("systemctl --user start sentinel", "dev")
    alarm(box, "monitor-gap")


def test_a_frozen_daemon_is_restarted(box):
    box.write(f"{DROP_INS}/quick.conf", "[Service]\nWatchdogSec=4\n")
    box.sh("systemctl --user daemon-reload; systemctl --user restart sentinel", "dev")
    before = box.main_pid("sentinel", "dev")
    # The next daemon has the usual limit, which a slow machine does not reach.
    box.sh(f"kill -STOP {before}; rm -r {DROP_INS}; systemctl --user daemon-reload", "dev")
    wait_for(lambda: box.main_pid("sentinel", "dev") != before, "systemd to end it")
    await_new_daemon(box, before)
    assert alarm(box, "monitor-gap")


def test_a_store_rebuilt_with_its_stolen_key_is_found(box):
    caught_deletion(box)
    box.sh(f"systemctl --user stop sentinel; cp -a {STORE} ~/genuine", "dev")
    box.sh("python -", "dev", feed=REBUILD)
    refused = box.sh("sentinel verify", "dev", check=False)
    assert refused.returncode == 2 and "rebuilt with its own key" in refused.stdout
    box.sh(f"rm -r {STORE}; mv ~/genuine {STORE}; sentinel verify; systemctl --user start sentinel", "dev")


def test_a_store_that_was_wiped_is_found(box):
    box.sh(f"systemctl --user stop sentinel; rm -r {STORE}; systemctl --user start sentinel", "dev")
    finding = alarm(box, "store-tampered")
    assert box.sh("sentinel verify", "dev", check=False).returncode == 2
    box.sh(f"sentinel ack {finding['id']} {PASSPHRASE}", "dev")
    assert "deleted or replaced" in box.sh("sentinel verify", "dev").stdout


def test_a_store_that_was_rolled_back_is_found_at_the_next_start_and_gets_a_new_key(box):
    box.sh(f"systemctl --user stop sentinel; cp -a {STORE} ~/earlier; systemctl --user start sentinel", "dev")
    key = box.sh("sentinel key", "dev").stdout
    box.sh(
        f"systemctl --user stop sentinel; rm -r {STORE}; mv ~/earlier {STORE}; systemctl --user start sentinel", "dev"
    )
    assert alarm(box, "store-tampered")["severity"] == "critical"
    assert box.sh("sentinel key", "dev").stdout != key
    assert box.sh("sentinel verify", "dev", check=False).returncode == 2


def test_a_ruined_ledger_is_kept_and_sealing_goes_on(box):
    box.sh(f"systemctl --user stop sentinel; echo junk > {STORE}/ledger.db; systemctl --user start sentinel", "dev")
    wait_for(lambda: any("was kept in" in row["summary"] for row in box.rows("findings")), "the finding")
    assert box.sh(f"cat {STORE}/damaged-*/ledger.db", "dev").stdout == "junk\n"
    sealed_session(box)


def test_uninstalling_leaves_only_the_store(box):
    session, _ = sealed_session(box)
    box.sh("env -u XDG_RUNTIME_DIR sentinel uninstall && sentinel uninstall", "dev")  # as under su
    assert box.sh("find ~/.config -type f -o -type l", "dev").stdout == ""
    assert box.sh("grep -rl sentinel ~/.claude ~/work-profile ~/.codex", "dev", check=False).stdout == ""
    assert box.sh("pgrep -f 'sentinel [r]un'", check=False).stdout == ""
    assert session in [row["id"] for row in box.rows("sessions")]
    box.sh("export XDG_CONFIG_HOME=~/unknown-to-systemd; sentinel install", "dev")
    box.sh(
        "export XDG_CONFIG_HOME=~/unknown-to-systemd; echo junk > $XDG_CONFIG_HOME/sentinel/service.json;"
        " sentinel uninstall",
        "dev",
    )
    assert box.sh("find ~/.config ~/unknown-to-systemd -type f -o -type l", "dev").stdout == ""
    box.sh("sentinel install", "dev")
