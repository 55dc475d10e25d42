"""An installation of release 0.1.0, at each level, is upgraded while its daemon runs."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.install.using import alarm, caught_deletion, journal, sealed_session, status
from tests.needs import need, need_root
from tests.rig import debian
from tests.rig.container import booted
from tests.rig.debian import VENV
from tests.rig.keeper import REPOSITORY
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("installed")

RELEASE = "0536700"
PASSPHRASE = "--passphrase-file ~/passphrase"
PROMPT = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "new", "cwd": "/home/dev", "prompt": "Hi"})


@pytest.fixture(scope="module")
def released_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    need(shutil.which("git"), "git on the PATH")
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASE], capture_output=True)
    need(archive.returncode == 0, f"a clone whose history has commit {RELEASE}")
    subprocess.run(["tar", "--extract", f"--directory={folder}"], input=archive.stdout, check=True)
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel"]
    subprocess.run(build, cwd=folder, check=True, capture_output=True)
    return next(folder.glob("dist/*.whl"))


@pytest.fixture
def box(tmp_path, released_wheel, wheel):
    need_root()
    need(debian.built(), "the Debian image: run `python -m tests.rig.install`")
    with booted(tmp_path, released_wheel) as box:
        shutil.copy(wheel, box / "/wheels")
        box.upgrade_package = lambda: box.sh(f"pip install --no-index --no-deps /wheels/{wheel.name}", "dev")
        box.write("/home/dev/passphrase", "correct horse\n")
        box.write("/etc/sudoers.d/dev", "dev ALL=(ALL) NOPASSWD: ALL\n", "root")
        yield box


def install_hook(box):
    box.sh("sentinel memory hook --install", "dev")
    (group,) = json.loads((box / "/home/dev/.claude/settings.json").read_text())["hooks"]["UserPromptSubmit"]
    return group["hooks"][0]["command"]


def lose_a_session(box):
    """Only a daemon that is running can have sealed it."""
    session = "0a0a0a0a-1111-4222-8333-444444444444"
    path = f"~/.claude/projects/-home-dev-shop/{session}.jsonl"
    row = json.dumps({"type": "user", "uuid": "1", "message": {"content": "between the versions"}}) + "\n"
    box.sh(f"~/claude {path}", "dev", feed=row)
    wait_for(lambda: box.sh(f"find /proc/*/fd -lname '*{session}.jsonl'", check=False).stdout, "it to be opened")
    box.sh(f"rm {path}", "dev")
    return session


def check_upgraded(box, earlier, lost, hook):
    assert "0.1.0" not in box.sh("sentinel --version", "dev").stdout
    assert status(box)["running"] and "Restart it" not in str(status(box))
    wait_for(lambda: alarm(box, "transcript-deleted")["session"] == lost, "the later deletion to be found")
    box.sh("sentinel scan", "dev", check=False)
    found = [(row["id"], row["kind"], row["session"]) for row in box.rows("findings")]
    assert found[0] == (earlier["id"], "transcript-deleted", earlier["session"])
    assert [row[1:] for row in found[1:]] == [("transcript-deleted", lost)]
    assert "between the versions" in box.sh(f"sentinel show {lost}", "dev").stdout
    assert box.rows("verify --deep")[0]["state"] == "intact"
    assert box.sh(hook, "dev", feed=PROMPT).stderr == ""
    sealed_session(box)
    assert "Traceback" not in journal(box, "")


def test_the_user_level(box):
    box.sh(f"sentinel install {PASSPHRASE}", "dev")
    earlier, hook = caught_deletion(box), install_hook(box)

    box.upgrade_package()
    lost = lose_a_session(box)
    assert "Restart it" in box.sh("sentinel status", "dev", check=False).stdout
    assert "Restart it" in box.sh("sentinel scan", "dev", check=False).stderr
    assert box.sh(hook, "dev", feed=PROMPT).stdout == ""

    box.sh(status(box)["problems"][0]["fix"], "dev")
    check_upgraded(box, earlier, lost, hook)
    box.sh(f"sentinel ack {earlier['id']} {PASSPHRASE}", "dev")


def test_the_isolated_level(box):
    box.sh(f"sudo {VENV}/bin/sentinel install --isolated", "dev")
    earlier, hook = caught_deletion(box), install_hook(box)

    box.upgrade_package()
    lost = lose_a_session(box)
    refused = box.sh(f"{VENV}/bin/sentinel status", "dev", check=False).stderr
    assert "Restart it" in refused

    box.sh(refused[refused.index("sudo ") :], "dev")
    check_upgraded(box, earlier, lost, hook)
    assert box.sh("systemctl is-active sentinel-sensor@61000").stdout == "active\n"
    assert len(box.sh("ls -d /opt/sentinel/*-*").stdout.split()) == 1
    box.sh(f"sudo sentinel ack {earlier['id']}", "dev")


def test_a_user_level_of_the_release_is_promoted(box):
    box.sh("sentinel install", "dev")
    earlier, hook = caught_deletion(box), install_hook(box)
    box.upgrade_package()
    lost = lose_a_session(box)
    box.sh(f"sudo {VENV}/bin/sentinel install --isolated", "dev")
    check_upgraded(box, earlier, lost, hook)


@pytest.mark.parametrize(("sudo", "level"), [("", ""), ("sudo", "--isolated")])
def test_a_service_of_the_release_is_uninstalled(box, sudo, level):
    box.sh(f"{sudo} {VENV}/bin/sentinel install {level}", "dev")
    box.upgrade_package()
    assert "The service is removed" in box.sh(f"{sudo} {VENV}/bin/sentinel uninstall", "dev").stdout
    assert box.sh("pgrep -f -- '-m [s]entinel'", check=False).stdout == ""


def test_a_run_of_the_release_is_not_taken_for_the_service(box):
    box.sh(f"systemd-run --user {VENV}/bin/sentinel run", "dev")
    wait_for(lambda: status(box).get("running"), "the daemon")
    box.upgrade_package()
    refused = box.sh("sentinel install", "dev", check=False)
    assert (refused.returncode, refused.stdout) == (3, "") and "Stop it, then install" in refused.stderr
