import pytest

from tests.host.records import log
from tests.host.sealing import Store


@pytest.fixture
def audit_log(tmp_path):
    path = tmp_path / "audit.log"
    path.touch()
    return path


@pytest.fixture
def scan(audit_log):
    """Scans a log of the given events into a new store."""

    def run(*events):
        audit_log.write_bytes(log(*events))
        return Store().scan(audit_log)

    return run
