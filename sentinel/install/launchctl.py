"""The steps that load and unload a launchd job."""

import time
from functools import partial
from pathlib import Path

from sentinel.install import steps
from sentinel.install.steps import Step
from sentinel.model.errors import SentinelError

_SECONDS = 45  # longer than the jobs' ExitTimeOut
_PAUSE_SECONDS = 0.25
_BUSY = (5, 37)  # what `bootstrap` exits with while launchd is still releasing the label


def load(domain: str, label: str, path: Path, *, needs_login: bool = False) -> list[Step]:
    """Returns the steps that reload a job. With `needs_login`, a user who is logged out gets it at next login."""
    bootstrap = partial(_bootstrap, domain, label, path, needs_login)
    return [unload(domain, label), Step(f"Run launchctl bootstrap {domain} {path}", bootstrap)]


def unload(domain: str, label: str) -> Step:
    return Step(f"Run launchctl bootout {domain}/{label}", partial(_bootout, f"{domain}/{label}"))


def _bootout(job: str) -> None:
    """Stops a job and waits for it, since `bootout` returns before the job has ended."""
    steps.call("launchctl", "bootout", job, check=False)
    deadline = time.monotonic() + _SECONDS
    while _exists(job):
        if time.monotonic() > deadline:
            raise SentinelError(f"launchd did not stop {job}. See why with: launchctl print {job}")
        time.sleep(_PAUSE_SECONDS)


def _bootstrap(domain: str, label: str, path: Path, needs_login: bool) -> None:
    if not _exists(domain):
        if needs_login:
            return
        raise SentinelError("You are not logged in at this Mac's screen, so the service starts at your next login.")
    steps.call("launchctl", "enable", f"{domain}/{label}", check=False)  # a disabled job fails as a busy one does
    deadline = time.monotonic() + _SECONDS
    while (done := steps.call("launchctl", "bootstrap", domain, path, check=False)).returncode:
        if done.returncode not in _BUSY or time.monotonic() > deadline:
            raise SentinelError(f"launchd did not load {path}: {' '.join(done.stderr.split())}")
        time.sleep(_PAUSE_SECONDS)


def _exists(target: str) -> bool:
    return not steps.call("launchctl", "print", target, check=False).returncode
