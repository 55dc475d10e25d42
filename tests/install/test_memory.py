"""From `sentinel install` and an approval to the real Claude Code's request, with nothing set up by hand."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.memory.skills.working import FIX, Worker
from tests.needs import need
from tests.rig import install, jail
from tests.rig.layout import AGENTS
from tests.rig.models.anthropic import MessagesApi
from tests.rig.script import Tool
from tests.rig.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.xdist_group("installed")

SHOP, CLAIM, KEY = "/home/dev/shop", "The mean is taken over weekdays only", "--passphrase-file ~/passphrase"
QUIET = "DISABLE_AUTOUPDATER=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"


def test_an_approved_entry_and_skill_are_in_the_next_sessions_request(container):
    need(install.installed(), "the real agents: run `python -m tests.rig.install`")
    box = container
    shutil.copy(AGENTS / "bin/claude", box / "/usr/local/bin/claude")
    box.write("/home/dev/passphrase", "correct horse\n")
    box.write(f"{SHOP}/.git/HEAD", "ref: refs/heads/main\n")
    for worker in [Worker(project=SHOP).solve() for _ in range(3)]:
        box.write(f"/home/dev/{worker.name}", worker.written.decode())
    box.sh(f"sentinel install {KEY}", "dev")
    # So that a busy machine is not taken for a daemon that hangs.
    patient = f"s/^GREETING_SECONDS = 1/GREETING_SECONDS = {PATIENCE_SECONDS}/"
    box.sh(f"sed -i '{patient}' ~/.local/state/sentinel/memory/client.py", "dev")
    with ThreadPoolExecutor(1, initializer=jail.join_network, initargs=[box.pid]) as inside:
        model = inside.submit(MessagesApi).result()

    def session(prompt, *turns):
        """Returns what the model was sent."""
        model.plays[prompt], model.requests = list(turns), []
        claude = f"ANTHROPIC_API_KEY=dummy ANTHROPIC_BASE_URL={model.url} {QUIET} claude"
        box.sh(f"cd {SHOP} && {claude} -p '{prompt}' --permission-mode manual --allowedTools mcp__sentinel", "dev")
        return "".join(model.requests)

    with closing(model):
        propose = Tool("mcp__sentinel__propose", {"claim": CLAIM, "source": "stats.py", "source_date": "2026-08-01"})
        sent = session("The mean is off.", propose)
        assert "Held as entry" in sent and FIX not in sent
        box.sh("sentinel scan", "dev", check=False)
        waiting = " ".join(item["id"] for item in box.rows("memory list"))
        box.sh(f"sentinel memory approve {waiting} --why 'It broke a report.' {KEY}", "dev")

        sent = session("The mean is off again.")
        assert f"which a person approved: {CLAIM}" in sent and FIX in sent
    box.sh("sentinel scan", "dev", check=False)
    assert box.rows("findings") == []
