"""What can be checked of the unit files without the system that runs them."""

import os
import plistlib
import pwd
from pathlib import Path

import pytest

from sentinel.config.installation import Installation
from sentinel.install import service_managers
from sentinel.install.program import within_reach
from sentinel.install.service_managers import Launchd


def test_the_launch_agent_keeps_the_daemon_alive():
    command = ["/Users/a & b/python", "-m", "sentinel", "run"]
    job = plistlib.loads(service_managers.plist("agent", service_managers.LABEL, command))
    assert (job["ProgramArguments"], job["KeepAlive"], job["RunAtLoad"], job["Umask"]) == (command, True, True, 0o077)


def test_the_launch_daemons_run_the_root_owned_copy():
    new = Installation("isolated", 501, "/Users/dev", "/var/db/sentinel/501", None)
    jobs = Launchd(pwd.getpwuid(os.getuid())).jobs(new)
    assert [domain for domain, *_ in jobs] == ["system", "system", "gui/501"]
    for number, (_, label, path, content) in enumerate(jobs):
        job = plistlib.loads(content)
        assert (job["Label"], path.stem) == (label, label)
        assert job["ProgramArguments"][:2] == ["/opt/sentinel/current/bin/python", "-I"]
        assert job.get("WatchPaths") == ([str(new.alert_trigger)] if number else None)


def test_the_sensor_is_a_launch_daemon_of_its_own():
    new = Installation("isolated", 501, "/Users/dev", "/var/db/sentinel/501", None, sensor="auto")
    domain, _, _, content = Launchd(pwd.getpwuid(os.getuid())).jobs(new)[0]
    assert (domain, plistlib.loads(content)["ProgramArguments"][3]) == ("system", "sentinel.host.sensor")


def test_a_path_stays_one_word_in_a_unit():
    unit = service_managers.user_unit(['/home/a "b"/%h/$HOME/\nExecStop=x']).decode()
    assert 'ExecStart="/home/a \\x22b\\x22/%%h/$$HOME/\\x0aExecStop=x"\n' in unit


@pytest.mark.parametrize("path", ["/tmp/sentinel/bin", "/proc/self/root/tmp/x"])
def test_a_folder_that_anyone_can_write_is_within_reach(path):
    assert within_reach(Path(path)) is not None
    assert within_reach(Path("/usr/bin/env")) is None
