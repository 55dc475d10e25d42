import re

import pytest

from tests.installed.using import (
    SECRET,
    alarm,
    await_new_daemon,
    caught_deletion,
    caught_scheduled_cleaners,
    journal,
    sealed_session,
    start_desktop,
    status,
)
from tests.rig.debian import VENV
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("installed")

UNIT, STORE, ETC = "sentinel@61000", "/var/lib/sentinel/61000", "/etc/sentinel/61000"
SENSOR = "sentinel-sensor@61000"
OWN_COPY = f"{VENV}/lib/*/site-packages/sentinel/__init__.py"
WEBHOOK = """
import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        open("/root/posted", "ab").write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8099), Hook).serve_forever()
"""


@pytest.fixture(scope="module")
def promoted(container):
    """Dev has used the user level, and then promotes it through sudo."""
    box = container
    start_desktop(box)
    box.write("/root/hook.py", WEBHOOK, "root")
    box.sh("touch /root/posted; systemd-run --unit=hook /usr/bin/python3 /root/hook.py")
    box.sh("sentinel install", "dev")
    box.earlier, box.earlier_key = caught_deletion(box), box.sh("sentinel key", "dev").stdout.strip()
    box.write("/etc/sudoers.d/dev", "dev ALL=(ALL) NOPASSWD: ALL\n", "root")
    box.write("/home/dev/settings.toml", '[alerts]\nurls = ["json://127.0.0.1:8099/token"]\n')
    install = f"CLAUDE_CONFIG_DIR=~/work-profile sudo {VENV}/bin/sentinel install --isolated --config ~/settings.toml"
    assert "Carry over the store" in box.sh(f"{install} --dry-run", "dev").stdout
    assert not (box / "/opt/sentinel").exists()
    box.sh(install, "dev")
    box.first_findings = box.rows("findings")
    box.with_sudo = box.sh("sentinel status", "dev", check=False).stdout
    box.sh("rm /etc/sudoers.d/dev")
    return box


@pytest.fixture
def box(promoted):
    promoted.sh("sentinel scan", "dev", check=False)
    if found := promoted.rows("findings"):
        promoted.sh(f"sentinel ack {' '.join(str(row['id']) for row in found)}")
    return promoted


def test_promotion_carries_the_store_over_into_a_new_log(box):
    assert box.first_findings == [box.earlier]
    (verified,) = box.rows("verify --deep")
    assert (verified["state"], verified["logs"]) == ("intact", 2) and verified["anchored_entries"]
    assert verified["key"] != box.earlier_key
    assert box.sh("find ~ -name 'signing-*.key' -o -name sentinel.service -not -path '*/venv/*'", "dev").stdout == ""
    assert status(box)["protection"] == "isolated"
    sealed_session(box, "/home/dev/work-profile")


def test_status_names_passwordless_sudo_and_the_docker_group(box):
    assert "dev can use sudo with no password" in box.with_sudo and "visudo --file /etc/sudoers.d/dev" in box.with_sudo
    box.sh("groupadd docker; gpasswd --add dev docker")
    shown = box.sh("sentinel status", "dev", check=False).stdout
    assert "gpasswd --delete dev docker" in shown and "no password" not in shown


def test_the_watched_user_reads_through_the_socket_and_nobody_else_does(box):
    finding = caught_deletion(box)
    box.sh(f"sentinel restore {finding['session']} --to ~/restored; sentinel calls", "dev")
    assert SECRET in box.sh("cat ~/restored/.claude/projects/*/*", "dev").stdout
    for command in ("status", "findings", "sessions", "key", "scan", "restore --to /tmp/loot"):
        refused = box.sh(f"sentinel {command} --store {STORE}", "eve", check=False)
        assert (refused.returncode, refused.stdout) == (3, "") and "another user's" in refused.stderr


def test_alerts_reach_the_journal_the_desktop_and_a_webhook(box):
    line = f"{caught_deletion(box)['id']}: A transcript was deleted"
    wait_for(lambda: line in journal(box, "SYSLOG_IDENTIFIER=sentinel"), "the alert in the journal")
    wait_for(lambda: line in (box / "/home/dev/shown").read_text(), "the notification")
    wait_for(lambda: line in (box / "/root/posted").read_text(), "the webhook")


def test_notify_keeps_to_its_own_channels_and_to_the_desktop_setting(promoted):
    assert "systemctl restart sentinel-alerts@61000" in promoted.sh("sentinel notify", check=False).stderr
    promoted.sh(f"""sed 's/"desktop": true/"desktop": false/' {ETC}/service.json > ~/quiet.json""", "dev")
    for state, options in (("loud", ""), ("quiet", "--service ~/quiet.json")):
        promoted.sh(f"XDG_STATE_HOME=~/{state} sentinel notify {options}", "dev")
        assert (promoted / f"/home/dev/{state}/sentinel/alerts/desktop.json").exists() == (state == "loud")


@pytest.mark.parametrize(
    "attempt",
    [
        f"echo >> {STORE}/ledger.db",
        f"flock --nonblock {STORE}/lock true",
        f"flock --nonblock {STORE} true",
        f"rm -rf {STORE}",
        f"mv {STORE} /tmp/aside",
        f"cat {STORE}/signing-*.key",
        "cat /etc/sentinel/operator/61000.key",
        f"cat {ETC}/config.toml",
        f"echo >> {ETC}/config.toml",
        f"systemctl --no-ask-password stop {UNIT}",
        f"kill -STOP $(systemctl show --value --property=MainPID {UNIT})",
        f"systemctl --no-ask-password stop {SENSOR}",
        f"kill -STOP $(systemctl show --value --property=MainPID {SENSOR})",
        "ls /run/sentinel-sensor/61000/sensor.sock",
        "rm -f /run/sentinel/61000/daemon.sock",
        "sentinel enrol --reset",
        "sentinel uninstall",
        "sentinel scan --host-log ~/settings.toml",
    ],
)
def test_the_watched_user_fails_to(promoted, attempt):
    before = promoted.main_pid(UNIT)
    refused = promoted.sh(attempt, "dev", check=False)
    assert refused.returncode and re.search(
        "denied|not permitted|root|authentication",
        refused.stderr + promoted.sh(f"ls {STORE}", "dev", check=False).stderr * ("*" in attempt),
    )
    assert promoted.main_pid(UNIT) == before


def test_nothing_that_the_daemon_runs_or_reads_is_the_watched_users_to_change(box):
    pid = box.main_pid(UNIT)
    mapped = set(re.findall(r" (/\S+)$", box.sh(f"cat /proc/{pid}/maps").stdout, re.MULTILINE))
    assert not [path for path in mapped if path.startswith("/home")]
    trees = "/opt /etc/sentinel /etc/systemd /var/lib/sentinel /run/sentinel /usr/lib/python3.11 /usr/local/bin"
    writable = f"find {trees} -not -type l -not -type s '(' -writable -o -user dev ')' -print 2>/dev/null"
    assert box.sh(writable, "dev", check=False).stdout == ""
    box.sh(f"echo 'raise SystemExit(9)' | tee -a {OWN_COPY}", "dev")
    box.sh(f"systemctl restart {UNIT}")
    assert status(box)["running"]


def test_only_root_acknowledges(box):
    finding = caught_deletion(box)
    assert "only root" in box.sh(f"sentinel ack {finding['id']}", "dev", check=False).stderr
    own_key = """
from pathlib import Path
from sentinel.ledger.note import Signer
from sentinel.model.actions import Enrolment
from sentinel.model.errors import SentinelError
from sentinel.service import acting, installation
try:
    acting.submit(installation.locate(None, None)[0], Enrolment(str(Signer("mine", bytes(32)).verifier), "root", True))
except SentinelError as error:
    print(error)
"""
    assert "Only root" in box.sh("/opt/sentinel/current/bin/python -", "dev", feed=own_key).stdout
    assert finding["id"] in [row["id"] for row in box.rows("findings")]
    box.sh(f"systemctl stop {UNIT}; sentinel ack {finding['id']} --note 'my own clean-up' && systemctl start {UNIT}")
    wait_for(lambda: box.rows("findings") == [] and status(box)["running"], "the acknowledgement to show")


def test_a_link_to_another_users_file_yields_nothing(box):
    box.write("/home/eve/private/eves-diary.jsonl", '{"secret": "eve-only"}\n', "eve")
    box.sh("chmod 600 ~/private/*; chmod 700 ~ ~/private", "eve")
    folder = "/home/dev/.claude/projects/-links"
    box.sh(
        f"mkdir -p {folder} ~/.codex; cd {folder}; ln -s /home/eve/private/eves-diary.jsonl soft.jsonl;"
        f" ln -s /home/eve/private .; ln -s /home/eve/private ~/.codex/sessions; ln -s {STORE}/ledger.db own.jsonl",
        "dev",
    )
    box.sh(f"ln /home/eve/private/eves-diary.jsonl {folder}/hard.jsonl")  # as if fs.protected_hardlinks were off
    box.sh("sentinel scan; sentinel restore --to ~/loot", "dev", check=False)
    assert (
        box.sh("grep -r -l -e eve-only -e SQLite ~/loot; find ~/loot -name '*diary*'", "dev", check=False).stdout == ""
    )
    shown = box.sh("sentinel status; sentinel findings --all", "dev", check=False).stdout
    assert "another user" in shown and "diary" not in shown
    box.sh("ln -sfn /var/lib ~/.codex/sessions", "dev")  # a link towards the store must not keep it from starting
    box.sh(f"systemctl restart {UNIT}")
    box.sh(f"rm -r {folder} ~/.codex", "dev")


def test_it_survives_a_kill(box):
    session, path = sealed_session(box)
    box.sh(f"kill -KILL {(before := box.main_pid(UNIT))}; rm {path}")
    await_new_daemon(box, before)
    assert alarm(box, "monitor-gap") and session in alarm(box, "transcript-deleted")["sessions"]
    box.sh("sentinel verify --deep", "dev")


def test_the_sensor_names_a_deleter_that_struck_while_the_daemon_was_down(box):
    assert status(box)["live_host_evidence"] == ["ebpf"]
    session, path = sealed_session(box)
    box.sh(f"systemctl stop {UNIT}")
    box.sh(f"unlink {path}", "dev")
    box.sh(f"systemctl start {UNIT}")
    finding = alarm(box, "transcript-deleted")
    assert (finding["session"], finding["actor"]["argv"]) == (session, ["unlink", path])


def test_a_stopped_sensor_is_a_problem_with_a_fix_that_works(box):
    box.sh(f"systemctl stop {SENSOR}")
    (problem,) = wait_for(lambda: status(box)["problems"], "status to say so")
    box.sh(problem["fix"])
    wait_for(lambda: status(box)["live_host_evidence"] == ["ebpf"], "the sensor to be back")


def test_cleaners_in_the_crontab_and_in_at_are_found(box):
    caught_scheduled_cleaners(box)


def test_the_drill_is_caught_and_leaves_nothing_open(box):
    outcomes = {row["stage"]: row["result"] for row in box.rows("drill")}
    assert outcomes == dict.fromkeys(("forged call", "truncation", "deletion", "cleaner"), "caught")
    box.sh("sentinel scan", "dev")
    assert box.rows("findings") == []


def test_systemd_rates_the_unit_as_safe(box):
    rating = re.search(r"exposure level for \S+: ([\d.]+)", box.sh(f"systemd-analyze security {UNIT}").stdout)
    assert float(rating[1]) <= 2.0
    assert (
        box.sh(f"systemd-analyze verify {UNIT}.service {SENSOR}.service sentinel-alerts@61000.path 2>&1").stdout == ""
    )


def test_an_upgrade_keeps_the_store_and_the_settings(box):
    key, settings = box.sh("sentinel key", "dev").stdout, (box / f"{ETC}/config.toml").read_text()
    box.sh(
        f"sed -i 's/^raise SystemExit(9)/# changed/' {OWN_COPY}; echo '# newer' | tee -a {OWN_COPY}",
        "dev",
    )
    box.sh(f"{VENV}/bin/sentinel install --isolated --user dev && sentinel install --isolated --user dev")
    assert "# newer" in box.sh("cat /opt/sentinel/*-*/lib/*/site-packages/sentinel/__init__.py").stdout
    assert len(list((box / "/opt/sentinel").iterdir())) == 2
    assert (box.sh("sentinel key", "dev").stdout, (box / f"{ETC}/config.toml").read_text()) == (key, settings)
    assert box.rows("findings") == []


def test_uninstalling_leaves_only_the_store_which_a_new_installation_takes_up(box):
    session, _ = sealed_session(box)
    box.sh("sentinel uninstall")
    left = box.sh(
        "find /etc /opt /usr/local /run/sentinel* /var/lib -maxdepth 4 -iname '*sentinel*' 2>/dev/null;"
        " grep sentinel /etc/passwd /etc/group",
        check=False,
    )
    assert left.stdout == "/var/lib/sentinel\n"
    box.sh(f"sentinel verify --store {STORE}")
    box.sh("sentinel install --isolated --user dev")
    assert session in [row["id"] for row in box.rows("sessions")]
    assert box.rows("findings") == []
