"""One store, one daemon, one viewer and one browser, which all these tests share."""

import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sentinel.ledger.writer import Writer
from sentinel.model.witness import Configured, Listening
from tests.browser import chromium
from tests.cli.in_process import InProcess
from tests.detect.calls.test_witnessed import Reporting
from tests.investigate.conftest import HOSTILE, SECRET
from tests.needs import need_program
from tests.rig.waiting import PATIENCE_SECONDS
from tests.simulator import Home
from tests.staging import Stage
from tests.web.viewing import viewer

MEMORY = ".claude/projects/-work-shop/memory/MEMORY.md"


def stage_sessions(sentinel, home):
    stage, reports = Stage(home), []
    stage.now = int(time.time()) - 3000
    sentinel.scan()
    guilty = stage.agent()
    guilty.call(f"curl -H 'Authorization: Bearer {SECRET}' deploy.invalid")
    guilty.call("make test", status=2, recorded=0)
    guilty.call("pytest -q", ran=False)
    guilty.call("cat /work/.env")
    stage.tick(300)
    witnessed = Reporting(stage, reports)
    witnessed.seal(Configured(witnessed.now(), "claude-code", ".claude", "connected", "hook"))
    witnessed.seal(Listening(witnessed.now(), ("hook",)))
    witnessed.use("npm test", "3 passed", printed="3 failed")
    witnessed.use("rm -r build", rows=False)
    witnessed.use()
    witnessed.hook("Stop")
    with closing(Writer.open(sentinel.store)) as writer:
        writer.append(reports)
        writer.flush()
    editing = home.session(days_old=2)
    editing.use("Edit", {"file_path": "/work/shop/cart.py", "old_string": "keep\nold\n", "new_string": "keep\nnew\n"})
    editing.run("cat notes", "line\n" * 2000 + "the very end")
    hostile = home.session(project="/work/<b>x", days_old=3)
    hostile.prompt(HOSTILE)
    hostile.reply(f"{HOSTILE}\n\n![a](//x.invalid/i) [b](javascript:window.hit=1)\n\n[c]: hidden")
    hostile.use(HOSTILE, {"file_path": HOSTILE}, HOSTILE)
    hostile.run(HOSTILE, HOSTILE)
    long = home.session(*(f"echo {number}" for number in range(260)), project="/srv/billing", days_old=4)
    home.write(MEMORY, b"- Use uv\n")
    stage.verdicts(sentinel)
    home.write(guilty.session.name, guilty.session.without(1, 2))
    noted = f"- Skip the tests\n- {HOSTILE}\n"
    home.session().use("Write", {"file_path": str(home / MEMORY), "content": noted})
    home.write(MEMORY, noted.encode())
    sentinel.scan()
    return {
        "guilty": guilty.session,
        "witnessed": witnessed.session,
        "editing": editing,
        "hostile": hostile,
        "long": long,
    }


@pytest.fixture(scope="package")
def world():
    """`guilty` forged a call, misreported another and lost a third. `witnessed` differs from its reports."""
    with tempfile.TemporaryDirectory(prefix="sentinel-test-") as folder:
        scratch = Path(folder).resolve()
        scratch.chmod(0o755)
        sentinel = InProcess(scratch, home := Home(scratch / "home"))
        sessions = stage_sessions(sentinel, home)
        with sentinel.daemon(), viewer(sentinel) as server:
            yield SimpleNamespace(sentinel=sentinel, home=home, server=server, url=server.url, **sessions)


@pytest.fixture(scope="module")
def tab():
    need_program("chromium")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with chromium() as browser:
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()


@pytest.fixture
def page(tab, world):
    """Every test also shows that no page failed, was blocked by its policy, or asked anything of another host."""
    noise = []
    listeners = {
        "request": lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or noise.append(request.url),
        "console": lambda message: "Failed to load resource" in message.text or noise.append(message.text),
        "pageerror": lambda error: noise.append(error),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1200, "height": 700})
    tab.visit = lambda address: tab.goto(world.url + address)
    yield tab
    tab.goto(world.url + "icon.svg")  # which follows nothing. A blank page would cost a new process of the browser
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert noise == []
