"""What the sealing process loads stays in memory for good, and a fault in it can stop the sealing."""

import sys

from sentinel.agents.connections import USUAL_FOLDERS
from sentinel.agents.registry import AGENTS
from tests.program import stop

LIBRARIES = "apprise apscheduler boto3 jinja2 markdown_it mcp re2 rich sigma sqlite_utils tree_sitter yaml".split()
OURS = """
    alerts.channels alerts.delivery api.queries api.status api.uploader api.verification detect.calls detect.judge
    detect.tampering index.builder index.record install memory.check memory.guard memory.skills
    investigate.filters investigate.restore investigate.search redaction.redactor replica.bucket verify.ledger
    verify.store host.audit host.eslogger
""".split()
NOT_FOR_STATUS = """
    difflib kingfisher_sdk logging nacl pickle psutil subprocess tomllib sentinel.agents.registry
    sentinel.detect sentinel.index.builder sentinel.investigate.restore sentinel.redaction sentinel.shell
""".split()


def test_the_sealing_process_loads_no_detector_query_or_sender(sentinel, home):
    session = home.session("ls")
    sentinel.launcher = [sys.executable, "-X", "importtime"]  # which its children do not inherit
    with sentinel.daemon() as daemon:
        sentinel.launcher = []
        sentinel.scan()
        session.path.unlink()
        sentinel.wait_for_alarms("transcript-deleted")
        assert stop(daemon) == 0
    loaded = {line.rpartition("|")[2].strip() for line in sentinel.log.read_text().splitlines()}
    assert "sentinel.daemon.sealer" in loaded
    assert loaded & {*LIBRARIES, *(f"sentinel.{name}" for name in OURS)} == set()


def test_status_loads_no_parser_and_nothing_slow_that_it_can_do_without(sentinel, home):
    assert all(AGENTS[agent].is_own_folder(f"/nowhere/{folder}") for agent, folder in USUAL_FOLDERS.items())
    home.session("ls")
    sentinel.scan()
    sentinel.launcher = [sys.executable, "-X", "importtime"]
    done = sentinel("status")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sentinel.api.status" in loaded
    assert loaded & {*LIBRARIES, *NOT_FOR_STATUS} == set()
    assert len([name for name in loaded if name.startswith("sentinel")]) <= 95
