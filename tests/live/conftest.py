from contextlib import ExitStack

import pytest

from tests.live.daemon import running_daemon
from tests.needs import need, need_program, need_root
from tests.rig import audit, install
from tests.rig.machine import fresh_machine


@pytest.fixture
def machine():
    need_root()
    need(install.installed(), "the real agents: run `python -m tests.rig.install`")
    for program in ("git", "ip", "nsenter", "setpriv"):
        need_program(program)
    with fresh_machine() as machine:
        yield machine


@pytest.fixture
def watch(machine, tmp_path):
    """Starts a daemon with that host evidence. What a test does before calling this is the past that Sentinel finds."""
    with ExitStack() as cleanup:

        def start(agent, evidence="auditd", *, env=None):
            """`evidence` is auditd, for its log; ebpf or audit, for that sensor; or none."""
            log = tmp_path / "log/audit.log"
            if evidence in ("auditd", "audit"):
                need(audit.idle(), "auditd installed, and a kernel audit system that nothing else is using")
                machine.start_audit(log, [agent.folder] if evidence == "auditd" else [])
            options = {"auditd": ["--host-log", log], "none": []}.get(evidence, ["--sensor", evidence])
            daemon = cleanup.enter_context(running_daemon(machine, tmp_path / evidence, options, env or {}))
            daemon.settle()
            return daemon

        yield start
