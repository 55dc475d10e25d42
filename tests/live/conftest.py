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
    """Starts auditd and the daemon. What a test does before calling this is the past that Sentinel finds."""
    with ExitStack() as cleanup:

        def start(agent, *, audited=True, env=None):
            log = tmp_path / "audit/audit.log" if audited else None
            if audited:
                need(audit.idle(), "auditd installed, and a kernel audit system that nothing else is using")
                machine.start_audit(log, [agent.folder])
            daemon = cleanup.enter_context(running_daemon(machine, tmp_path, log, env or {}))
            daemon.settle()
            return daemon

        yield start
