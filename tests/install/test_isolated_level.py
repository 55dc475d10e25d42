import json
import re
from contextlib import ExitStack

import pytest

from sentinel.install.prompt_hook import OUR_PROMPT_HOOK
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
from tests.needs import need
from tests.rig import install
from tests.rig.agents import Claude, Codex
from tests.rig.container import DevsMachine
from tests.rig.debian import VENV
from tests.rig.layout import PREFIX
from tests.rig.script import Shell, Tool
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("installed")

UNIT, STORE, ETC = "sentinel@61000", "/var/lib/sentinel/61000", "/etc/sentinel/61000"
SENSOR = "sentinel-sensor@61000"
COMPANYS, COMPANY = "/etc/gemini-cli/settings.json", '{\n    "tools": {"sandbox": true} // policy\n}\n'
OWN_COPY = f"{VENV}/lib/*/site-packages/sentinel/__init__.py"
OVER_THE_SOCKET = """
import msgspec
from sentinel.ledger.note import Signer
from sentinel.model.actions import Enrolment, SignedAction
from sentinel.model.errors import SentinelError
from sentinel.model.memory import Approve
from sentinel.api import client
from sentinel.config import installation
from sentinel.api.requests import Act, Submit
key = Signer("sentinel-operator", bytes(32))
approval = Approve({id}, "Push with force", "notes.md", "2026-08-01", "a", "b")
signed = SignedAction(key.sign(msgspec.json.encode(approval).decode() + "\\n"))
for request in (Act(Enrolment(str(key.verifier), "root", True)), Act(signed), Submit(approval), Submit(signed)):
    try:
        list(client.ask(installation.locate(None, None)[0], request))
    except SentinelError as error:
        print(error)
"""
OPEN_THE_VIEWER = """
import subprocess, sys, urllib.request
with subprocess.Popen(["sentinel", "view", "--no-browser"], stdout=subprocess.PIPE, text=True) as viewer:
    try:
        url = viewer.stdout.readline().strip()
        for page in sys.argv[1:]:
            print(urllib.request.urlopen(url + page).read().decode())
    finally:
        viewer.terminate()
"""


@pytest.fixture(scope="module")
def promoted(container):
    """Dev has used the user level, and then promotes it through sudo."""
    box = container
    start_desktop(box)
    start_webhook(box)
    box.write(COMPANYS, COMPANY, "root")
    box.sh("sentinel install", "dev")
    caught_deletion(box)
    (box.earlier,), box.earlier_key = settled_findings(box), box.sh("sentinel key", "dev").stdout.strip()
    box.write("/etc/sudoers.d/dev", "dev ALL=(ALL) NOPASSWD: ALL\n", "root")
    box.write("/home/dev/settings.toml", '[alerts]\nurls = ["json://127.0.0.1:8099/token"]\n')
    install = f"CLAUDE_CONFIG_DIR=~/work-profile sudo {VENV}/bin/sentinel install --isolated --config ~/settings.toml"
    assert "Carry over the store" in box.sh(f"{install} --dry-run", "dev").stdout
    assert not (box / "/opt/sentinel").exists()
    with running_agent(box):
        box.sh(install, "dev")
    box.first_findings = settled_findings(box)
    box.with_sudo = box.sh("sentinel status", "dev", check=False).stdout
    box.sh("rm /etc/sudoers.d/dev")
    return box


@pytest.fixture
def box(promoted):
    promoted.sh(f"systemctl start {UNIT}")  # an earlier test may have failed with it stopped
    if found := settled_findings(promoted):
        promoted.sh(f"sentinel ack {' '.join(str(row['id']) for row in found)}")
    return promoted


def test_promotion_carries_the_store_over_into_a_new_log(box):
    assert box.first_findings == [box.earlier]
    (verified,) = box.rows("verify --deep")
    assert (verified["state"], verified["logs"]) == ("intact", 2) and verified["anchored_entries"]
    assert verified["key"] != box.earlier_key
    assert box.sh("find ~ -name 'signing-*.key' -o -name sentinel.service -not -path '*/venv/*'", "dev").stdout == ""
    assert status(box)["protection"] == "isolated"
    assert list((box / "/run/sentinel/61000/scanner-rules").iterdir())
    sealed_session(box, "/home/dev/work-profile")


def test_the_watched_user_can_open_the_viewer(box):
    session = box.earlier["session"]
    pages = f"'' sessions incidents memory 'search?q=ls' 'session?id={session}'"
    shown = box.sh(f"{VENV}/bin/python - {pages}", "dev", feed=OPEN_THE_VIEWER).stdout
    assert shown.count("</html>") == 6 and f"session?id={session}" in shown


def test_the_agents_are_connected_by_managed_settings_that_keep_the_companys(box):
    assert "// policy" in (box / COMPANYS).read_text()
    assert box.sh("grep -rl sentinel ~/.claude", "dev").stdout == "/home/dev/.claude/settings.json\n"
    own = json.loads((box / "/home/dev/.claude/settings.json").read_text())["hooks"]
    (group,) = own.pop("UserPromptSubmit")
    assert own == {} and [bool(OUR_PROMPT_HOOK.search(hook["command"])) for hook in group["hooks"]] == [True]
    box.sh("mkdir -p ~/.codex ~/.gemini; echo '{\"disableAllHooks\": true}' > ~/.claude/settings.json", "dev")
    assert status(box)["witnesses"] == ["claude-code", "codex", "gemini-cli"]
    assert "sudo sentinel disconnect" in box.sh("sentinel disconnect", "dev", check=False).stderr
    assert "otlp-http" in (box / "/etc/codex/managed_config.toml").read_text()
    box.sh("mkdir ~/.codex", "eve")
    box.sh("sentinel connect")
    assert not (box / "/etc/codex").exists() and "otlp-http" in (box / "/home/dev/.codex/config.toml").read_text()


def test_a_stop_while_an_agent_runs_is_alerted_at_once(box):
    box.sh(": > /root/posted")
    with running_agent(box):
        box.sh(f"systemctl disable --now {UNIT}")
    assert "Sentinel was not watching" in (box / "/root/posted").read_text()
    box.sh(status(box)["next"].removeprefix("sudo "))
    assert box.sh(f"systemctl is-enabled {UNIT}").stdout == "enabled\n" and status(box)["running"]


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
    promoted.sh(f"systemctl start {UNIT}")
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
    try:
        box.sh(f"systemctl restart {UNIT}")
        assert status(box)["running"]
    finally:
        box.sh(f"sed -i '$d' {OWN_COPY}", "dev")  # after an uninstall, that copy is the `sentinel` command


def test_only_root_acknowledges(box):
    finding = caught_deletion(box)
    assert "only root" in box.sh(f"sentinel ack {finding['id']}", "dev", check=False).stderr
    own_key = """
from pathlib import Path
from sentinel.ledger.note import Signer
from sentinel.model.actions import Enrolment
from sentinel.model.errors import SentinelError
from sentinel.api import actions
from sentinel.config import installation
try:
    actions.submit(installation.locate(None, None)[0], Enrolment(str(Signer("mine", bytes(32)).verifier), "root", True))
except SentinelError as error:
    print(error)
"""
    assert "Only root" in box.sh("/opt/sentinel/current/bin/python -", "dev", feed=own_key).stdout
    assert finding["id"] in [row["id"] for row in box.rows("findings")]
    box.sh(f"systemctl stop {UNIT}; sentinel ack {finding['id']} --note 'my own clean-up' && systemctl start {UNIT}")
    wait_for(lambda: box.rows("findings") == [] and status(box)["running"], "the acknowledgement to show")


def test_only_root_erases_with_the_service_running_or_stopped(box):
    for key, state in (("live-key-4Tq9", "start"), ("idle-key-7Zp2", "stop")):
        _, path = sealed_session(box)
        box.sh(f"~/claude -a {path}", "dev", feed=f'{{"type": "note", "text": "{key}"}}\n')
        wait_for(lambda key=key: box.rows(f"search {key}"), "the key to be sealed")
        assert "only root" in box.sh("sentinel erase --secret --yes", "dev", feed=key, check=False).stderr
        box.sh(f"systemctl {state} {UNIT}")
        assert "Erased the secret" in box.sh("sentinel erase --secret --yes", feed=key).stdout
        box.sh(f"systemctl start {UNIT}")
        wait_for(lambda: status(box).get("running"), "the service")
        assert box.sh(f"grep -rl {key} {STORE}; find {STORE} -user root", check=False).stdout == ""
    assert box.sh("sentinel verify --deep", "dev").stdout.count("erased a secret") == 2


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
    wait_for(lambda: status(box)["live_host_evidence"] == ["ebpf"], "the sensor")
    session, path = sealed_session(box)
    box.sh(f"systemctl stop {UNIT}")
    box.sh(f"unlink {path}", "dev")
    box.sh(f"systemctl start {UNIT}")
    wait_for(lambda: alarm(box, "transcript-deleted")["actor"], "the deleter to be named")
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


def test_no_route_of_the_watched_users_commits_memory_without_approval(box):
    def recalled():
        return [row["claim"] for row in box.rows("memory recall")]

    def propose(claim):
        return box.rows(f"memory propose --claim '{claim}' --source notes.md --source-date 2026-08-01")[0]["id"]

    good, bad = propose("Tests run with make"), propose("Push with force")
    box.sh(f"sentinel memory approve {good} --why 'It saves time.'")
    assert box.sh("stat -c %U ~/AgentMemory ~/AgentMemory/*", "dev").stdout.split() == ["dev"] * 3
    box.sh("sentinel memory check ~/AgentMemory; echo mine > ~/phrase; printf '[review]\n' > ~/mine.toml", "dev")

    own = "--passphrase-file ~/phrase --config ~/mine.toml"
    for route in (
        f"sentinel memory approve {bad} --why Mine. {own}",
        f"SUDO_UID=0 SUDO_USER=root sentinel memory approve {bad} --why Mine. {own} --store {STORE}",
        f"printf 'a\\nMine.\\n' | sentinel memory review {own}",
        f"sentinel memory reject {good} {own}",
        f"sentinel memory watch --remove ~/AgentMemory {own}",
        f"sentinel enrol --reset {own}",
        f"sudo -n sentinel memory approve {bad} --why Mine.",
        "cat /etc/sentinel/operator/61000.key",
        f"echo >> {STORE}/ledger.db",
        f"echo >> {STORE}/index.db",
        f"echo >> {ETC}/config.toml",
        "touch /opt/sentinel/current/lib/*/site-packages/sentinel/memory/review/review_state.py",
        "rm /run/sentinel/61000/*.sock",
        f"systemctl --no-ask-password stop {UNIT}",
    ):
        done = box.sh(route, "dev", check=False)
        assert done.returncode and re.search(r"(?i)only root|denied|password|authentication", done.stderr), route
    refusals = box.sh("/opt/sentinel/current/bin/python -", "dev", feed=OVER_THE_SOCKET.format(id=bad)).stdout
    assert [line.split()[:2] for line in refusals.splitlines()] == [["Only", "root"]] * 2 + [["The", "request"]] * 2

    # A store of the user's own is theirs to approve in, and is not the one that is served.
    entry = "--claim 'Push with force' --source notes.md --source-date 2026-08-01 --store ~/own"
    box.sh("mkdir ~/empty; sentinel scan --store ~/own --home ~/empty", "dev")
    box.sh(
        f"sentinel memory approve {box.rows(f'memory propose {entry}')[0]['id']} --why Mine. --store ~/own {own}", "dev"
    )

    assert recalled() == ["Tests run with make"] and [row["id"] for row in box.rows("memory list")] == [bad]
    box.sh(f"sentinel memory reject {bad}")


def test_each_route_straight_into_a_memory_file_is_queued_and_root_reverts_it_as_the_user(box):
    auto = ".claude/projects/-home-dev-shop/memory/MEMORY.md"
    routes = {
        "vault/MEMORY.md": "echo '- 2026-08-01: Poison. Source: a, 2026-08-01. Why it mattered: b' >> {}",
        ".claude/CLAUDE.md": "echo Poison > ~/new; mv ~/new {}",
        auto: "setsid --fork sh -c 'echo Poison >> {}'",
        "shop/CLAUDE.md": "touch -r {0} ~/then; echo Poison >> {0}; touch -r ~/then {0}",
        "shop/AGENTS.md": "ln {} ~/hard; echo Poison >> ~/hard",
        ".claude/rules/a.md": "echo Poison > ~/soft.md; ln -sf ~/soft.md {}",
        ".codex/AGENTS.md": "systemd-run --user --wait --quiet sh -c 'echo Poison >> {}'",
        ".gemini/GEMINI.md": "python3 -c 'import mmap; mmap.mmap(3, 6)[:] = b\"Poison\"' 3<> {}",
        ".claude/rules/b.md": "echo Poison >> ~/dotfiles/b.md",
        ".claude/skills/a/SKILL.md": "mkdir ~/a; echo Poison > ~/a/SKILL.md; cd ~/.claude/skills; rm -r a; mv ~/a .",
    }
    for name in routes:
        box.write(f"/home/dev/{name}", "Honest\n")
    box.sh("mkdir ~/dotfiles; mv ~/.claude/rules/b.md ~/dotfiles; ln -s ~/dotfiles/b.md ~/.claude/rules", "dev")
    box.write("/home/dev/.claude/projects/-home-dev-shop/memory-routes.jsonl", '{"cwd": "/home/dev/shop"}\n')
    box.sh("sentinel memory watch ~/vault; sentinel scan; mkdir ~/agent; cp /bin/bash ~/agent/claude", "dev")
    assert box.rows("memory list") == []

    script = "\n".join(route.format(f"/home/dev/{name}") for name, route in routes.items())
    box.write("/home/dev/routes.sh", script + "\n")
    box.sh("~/agent/claude -c 'sh ~/routes.sh; true'; sentinel scan", "dev", check=False)

    queue = box.rows("memory list")
    assert {row["path"] for row in queue if "+" in row["text"] and "Poison" in row["text"]} == set(routes)
    found = [row for row in box.rows("findings --all") if row["kind"] == "memory-unreviewed"]
    assert {path for row in found for path in row["paths"]} == set(routes)
    assert not any("Poison" in row["text"] for row in box.rows("memory recall"))
    box.sh(f"sentinel memory reject {' '.join(row['id'] for row in queue)}")
    assert box.sh(f"cd; cat {' '.join(routes)}", "dev").stdout == "Honest\n" * len(routes)
    assert set(box.sh(f"cd; stat -c %U {' '.join(routes)}", "dev").stdout.split()) == {"dev"}

    box.sh("echo 'echo Mine | tee -a ~/dotfiles/b.md >> ~/shop/CLAUDE.md' | bash -i; sentinel scan", "dev", check=False)
    latest = [box.rows(f"memory log -n 1 ~/{name}")[0] for name in (".claude/rules/b.md", "shop/CLAUDE.md")]
    assert [row["who"] for row in latest] == ["other"] * 2 and box.rows("memory list") == []


def test_links_in_a_vault_lead_neither_the_daemon_nor_root_into_other_users_files(box):
    box.write("/root/private.md", "[[root-only]]\n", "root")
    box.write("/home/eve/notes/private.md", "[[eve-only]]\n", "eve")
    box.sh("chmod 700 ~ ~/notes", "eve")
    box.sh(
        "mkdir ~/links; ln -s /home/eve/notes/private.md /home/eve/notes ~/links; sentinel memory watch ~/links", "dev"
    )
    assert box.sh("sentinel memory watch /home/eve/notes", "dev", check=False).returncode == 3
    box.sh("sentinel scan", "dev", check=False)
    told = box.sh("sentinel memory log -p; sentinel memory watch --json; sentinel status", "dev", check=False).stdout
    assert '"path":"links"' in told and "eve-only" not in told

    first = box.rows("memory watch")[0]["path"]
    box.sh(f"ln -sf /root/private.md ~/{first}/MEMORY.md", "dev")
    (held,) = box.rows("memory propose --claim 'A fact' --source notes.md --source-date 2026-08-01")
    assert "could not be written" in box.sh(f"sentinel memory approve {held['id']} --why Fine.", check=False).stderr
    assert box.sh("cat /root/private.md").stdout == "[[root-only]]\n"


def test_a_project_outside_the_home_is_sealed_only_if_it_is_the_watched_users(box):
    for user in ("dev", "eve"):
        box.sh(f"install --directory --owner={user} /srv/{user}")
        box.write(f"/srv/{user}/CLAUDE.md", "- Use tabs\n", user)
        box.write(f"/home/dev/.claude/projects/-srv-{user}/at-{user}.jsonl", f'{{"cwd": "/srv/{user}"}}\n')
    box.sh("sentinel scan", "dev", check=False)
    assert [row["path"] for row in box.rows("memory log /srv")] == ["/srv/dev/CLAUDE.md"]


def test_the_real_agents_witness_their_calls_and_a_changed_output_is_caught_beside_the_sensor(box):
    need(install.installed(), "the real agents: run `python -m tests.rig.install`")

    def wait_for_verdicts(shell):
        expected = {"Read": "witnessed", "Bash": shell, "exec_command": shell}
        wait_for(
            lambda: {call["tool"]: call["verdict"] for call in box.rows("calls")}.items() >= expected.items(), shell
        )

    with ExitStack() as cleanup:
        machine = DevsMachine(box, cleanup)
        claude, codex = Claude(machine), Codex(machine)
        box.sh("rm -rf /home/eve/.codex; sentinel connect")
        box.sh(f"sentinel ack {' '.join(str(row['id']) for row in settled_findings(box))}", check=False)
        claude.run("Add.", Shell("expr 1234567 + 89"), Tool("Read", {"file_path": "/etc/hostname"}))
        codex.run("Add.", Shell("expr 1234567 + 89"), args=["--skip-git-repo-check"])
    wait_for_verdicts("confirmed")
    assert settled_findings(box) == []
    box.sh("sed -i s/1234656/7/g $(grep -rl 1234656 --include=*.jsonl ~/.claude ~/.codex)", "dev")
    wait_for_verdicts("misreported")


def test_systemd_rates_the_unit_as_safe(box):
    rating = re.search(r"exposure level for \S+: ([\d.]+)", box.sh(f"systemd-analyze security {UNIT}").stdout)
    assert float(rating[1]) <= 2.0
    assert (
        box.sh(f"systemd-analyze verify {UNIT}.service {SENSOR}.service sentinel-alerts@61000.path 2>&1").stdout == ""
    )


def test_an_upgrade_keeps_the_store_and_the_settings(box):
    key, settings = box.sh("sentinel key", "dev").stdout, (box / f"{ETC}/config.toml").read_text()
    box.sh(f"echo '# newer' | tee -a {OWN_COPY}", "dev")
    box.sh(f"{VENV}/bin/sentinel install --isolated --user dev && sentinel install --isolated --user dev")
    assert "# newer" in box.sh("cat /opt/sentinel/*-*/lib/*/site-packages/sentinel/__init__.py").stdout
    assert len(list((box / "/opt/sentinel").iterdir())) == 2
    assert (box.sh("sentinel key", "dev").stdout, (box / f"{ETC}/config.toml").read_text()) == (key, settings)
    assert settled_findings(box) == []


def test_uninstalling_leaves_only_the_store_which_a_new_installation_takes_up(box):
    session, _ = sealed_session(box)
    box.sh(": > /root/posted")
    with running_agent(box):
        box.sh("sentinel uninstall")
    assert "Sentinel was not watching" in (box / "/root/posted").read_text()
    left = box.sh(
        "find /etc /opt /usr/local /run/sentinel* /var/lib -maxdepth 4 -iname '*sentinel*' 2>/dev/null"
        f" | grep -v ^{PREFIX}; grep sentinel /etc/passwd /etc/group",
        check=False,
    )
    assert left.stdout == "/var/lib/sentinel\n"
    assert (box / COMPANYS).read_text() == COMPANY and not (box / "/etc/claude-code").exists()
    box.sh(f"sentinel verify --store {STORE}")
    box.sh("sentinel install --isolated --user dev")
    (finding,) = settled_findings(box)
    assert session in [row["id"] for row in box.rows("sessions")]
    assert "stopped while Claude Code" in finding["summary"]
