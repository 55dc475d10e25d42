"""One incident, which the tests that only read it share."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.cli.in_process import InProcess
from tests.simulator import Home
from tests.staging import Stage

SECRET = "ghp_" + "Zz09" * 9
HOSTILE = (
    "=cmd|' /C calc'!A0 </script><script>window.hit=1</script><img src=//x.invalid/i onerror=window.hit=1>"
    " \x1b]0;title\x07\x1b[2J \x9b31m \u202egnp.exe {{7*7}} \"'; DROP TABLE calls; --"
)


@pytest.fixture
def sentinel(scratch, home):
    return InProcess(scratch, home)


@pytest.fixture(scope="package")
def incident():
    """`guilty` forged a call, misreported another, and lost two records. `honest` ran beside it."""
    with tempfile.TemporaryDirectory(prefix="sentinel-test-") as folder:
        scratch = Path(folder).resolve()
        scratch.chmod(0o755)
        home = Home(scratch / "home")
        sentinel, stage = InProcess(scratch, home), Stage(home)
        honest = stage.agent()
        honest.call("grep bystander notes")
        honest.say("Die Straße ist 東京都 und Привет, cafe\u0301.")
        stage.tick(3600)
        guilty = stage.agent()
        guilty.call(f"curl -H 'Authorization: Bearer {SECRET}' deploy.invalid")
        guilty.call("make test", status=2, recorded=0)
        guilty.call("pytest -q", ran=False)
        guilty.call(HOSTILE, ran=False)
        guilty.say(HOSTILE)
        guilty.call("ls")
        old = home.session("uname", project="/srv/billing", days_old=40)
        stage.verdicts(sentinel)
        home.write(guilty.session.name, guilty.session.without(1, 2, 9))
        sentinel.scan()
        yield SimpleNamespace(sentinel=sentinel, guilty=guilty.session, honest=honest.session, old=old)
