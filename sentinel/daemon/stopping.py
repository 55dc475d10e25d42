"""Decides whether a stop leaves an agent unwatched, or is part of a logout, shutdown, restart or upgrade."""

import os
import subprocess
from contextlib import suppress

import psutil

from sentinel.agents.registry import agent_of_process
from sentinel.config.installation import Installation
from sentinel.host.processes import Processes
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.scope.plan import Plan
from sentinel.system import systemctl
from sentinel.system.platform import HERE

_SYSCTL = "/usr/sbin/sysctl"


def warning(plan: Plan, service: Installation | None, processes: Processes, entry: int) -> list[Draft]:
    """Returns a warning if the daemon is stopped unexpectedly while an agent runs."""
    running = [
        (agent, process.pid)
        for process in processes.described(sorted(processes.pids()) if plan.in_use else ())
        if (agent := agent_of_process(process.exe, process.argv)) and (service or _lives_in(process.pid, plan.home))
    ]
    if not running or _is_expected(service):
        return []
    agent, pid = running[-1]
    summary = (
        f"Sentinel was stopped while {agent.title} (pid {pid}) was running, and not for a logout, a shutdown or an"
        " upgrade. Nothing is sealed or witnessed until it is back. See: sentinel status"
    )
    finding = Finding(f"halted:{entry}", "monitor-gap", Severity.WARNING, clock.now(), summary, (entry,), agent.name)
    return [draft(Kind.FINDING, Ruling(finding))]


def _lives_in(pid: int, home: str) -> bool:
    """Whether the process has this HOME. `sentinel run` may watch one of several homes of an account."""
    try:
        return os.path.realpath(psutil.Process(pid).environ().get("HOME", "/")) == home
    except (psutil.Error, OSError, SystemError):
        return False  # it has ended


def _is_expected(service: Installation | None) -> bool:
    if _is_shutting_down():
        return True
    if not service:
        return False
    if _is_being_installed({0, service.uid} if HERE.services == "launchd" else {0}):
        return True
    if service.store.unit:
        return "restart" in systemctl.ask("list-jobs", "--no-legend", service.store.unit).split()
    if systemctl.ask("--user", "is-system-running") == "stopping":
        # At a logout it is the system that ends the user's manager. An agent can only tell the manager to exit.
        return systemctl.ask("show", "--property=Job", f"user@{service.uid}.service") != "Job="
    return "restart" in systemctl.ask("--user", "list-jobs", "--no-legend", "sentinel.service").split()


def _is_shutting_down() -> bool:
    if HERE.services == "systemd":
        return systemctl.ask("is-system-running") == "stopping"
    with suppress(OSError, subprocess.SubprocessError):  # then the stop is reported
        return subprocess.check_output([_SYSCTL, "-n", "kern.willshutdown"], timeout=3).strip() != b"0"
    return False


def _is_being_installed(uids: set[int]) -> bool:
    """Whether `sentinel install` is running. It stops the service to isolate it, or to change a launchd job."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):  # it has ended, or is hidden
            if process.uids().real in uids:
                words = [os.path.basename(word) for word in process.cmdline()]
                if "sentinel" in words[:4] and words[words.index("sentinel") + 1 :][:1] == ["install"]:
                    return True
    return False
