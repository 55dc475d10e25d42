"""At the isolated level the watched user receives skills through the daemon, and decides nothing about them."""

import json

import pytest

from tests.memory.skills.working import FIX, Worker
from tests.rig.debian import VENV

pytestmark = pytest.mark.xdist_group("installed")

SHOP, RULES = "/home/dev/shop", "Keep it short.\n"


def test_only_root_pins_and_approves_and_the_services_settings_apply(container):
    box = container
    box.write(f"{SHOP}/.git/HEAD", "ref: refs/heads/main\n")
    box.write(f"{SHOP}/CLAUDE.md", RULES)
    for worker in [Worker(project=SHOP).instructed(RULES).solve() for _ in range(3)]:
        box.write(f"/home/dev/{worker.name}", worker.written.decode())
    box.sh(f"SUDO_USER=dev SUDO_UID=61000 {VENV}/bin/sentinel install --isolated")
    box.sh("sentinel scan", "dev", check=False)
    as_root = "SUDO_USER=dev SUDO_UID=61000 sentinel memory"

    assert "sudo" in box.sh(f"sentinel memory pin {SHOP}/CLAUDE.md", "dev", check=False).stderr
    box.sh(f"{as_root} pin {SHOP}/CLAUDE.md")
    box.write("/home/dev/own.toml", "[skills]\nwitnesses = 9\n")
    (skill,) = box.rows("memory skills --config ~/own.toml")
    assert skill["state"] == "corroborated"
    assert "sudo" in box.sh(f"sentinel memory approve {skill['id']}", "dev", check=False).stderr
    box.sh(f"{as_root} approve {skill['id']}")

    box.sh("sentinel memory hook --install", "dev")
    (group,) = json.loads((box / "/home/dev/.claude/settings.json").read_text())["hooks"]["UserPromptSubmit"]
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "new", "cwd": SHOP, "prompt": "The mean is off."}
    assert FIX in box.sh(group["hooks"][0]["command"], "dev", feed=json.dumps(event)).stdout
    assert [each["session"] for each in box.rows("memory skills")[0]["recipients"]] == ["new"]
    assert box.sh("find /var/lib/sentinel/61000 -name 'index.db*' -user root").stdout == ""
