"""What is set up to run as one user: crontab, at, systemd user units, LaunchAgents and the agents' hooks."""

import json
import os
import pwd
import re
import shlex
import subprocess
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec

from sentinel.model.host import Job
from sentinel.model.text import counted, file_text, plain_json, shorten, text_of, to_text
from sentinel.system.safe_files import read_owned

_CRONTABS = ("/var/spool/cron/crontabs", "/var/spool/cron", "/usr/lib/cron/tabs")
_AT_JOBS = ("/var/spool/cron/atjobs", "/var/spool/at")
_CRON_LINE = re.compile(r"^\s*(?:@\w+|[\d*]\S*(?:[ \t]+\S+){4})[ \t]+(.+)", re.MULTILINE)
_EXEC_LINE = re.compile(r"^\s*Exec\w+\s*=\s*[-@:+!]*(.+)", re.MULTILINE)
_ONLY_READS = frozenset({"cat", "head", "tail", "grep", "rg", "jq", "wc", "echo", "cp", "rsync", "tee", "test"})
_MAX_FILE = 256 << 10
_MAX_TEXT = 16 << 10
_MAX_JOBS = 512  # of one file or folder

_Version = tuple[int, int, int]  # a file's inode, ctime and size
Reader = Callable[[str, bytes], Iterable[Job]]


class Schedules:
    def __init__(self, uid: int, home: str, *, in_use: bool) -> None:
        """Unless the home is `in_use` on this machine, only the files inside it are searched."""
        self._uid, self._home, self._in_use = uid, home, in_use
        self._read: dict[str, tuple[_Version, list[Job]]] = {}
        self._name: str | None = None
        self._crowded = 0  # the folders with more files than are read
        self.notes: list[str] = []  # on what the last search left out
        with suppress(KeyError):  # a uid with no account has no crontab
            self._name = pwd.getpwuid(uid).pw_name

    def jobs(self, hook_files: Iterable[str]) -> list[Job]:
        """Returns every scheduled job and hook. A file is read again only when it has changed."""
        self._crowded = 0
        files: dict[str, Reader] = dict.fromkeys(hook_files, _hooks)
        units = [f"{self._home}/.config/systemd/user", f"{self._home}/.local/share/systemd/user"]
        if self._in_use:
            units += [f"/run/user/{self._uid}/systemd/{name}" for name in ("transient", "user")]
            files |= {f"{folder}/{self._name}": _crontab for folder in _CRONTABS if self._name}
            files |= {path: _at_job for folder in _AT_JOBS for path in self._listed(folder, "")}
        files |= {path: _unit for folder in units for path in self._listed(folder, ".service")}
        files |= dict.fromkeys(self._listed(f"{self._home}/Library/LaunchAgents", ".plist"), _launch_agent)
        before, self._read = self._read, {}
        for path, reader in files.items():
            self._take(before, path, lambda: reader(path, read_owned(path, self._uid, _MAX_FILE)))  # noqa: B023
        if self._in_use and os.geteuid() == self._uid != 0:  # the spools are closed to their own users
            self._take(before, _CRONTABS[0], lambda: _crontab("", _output("crontab", "-l")))
            self._take(before, _AT_JOBS[0], _own_at_jobs)
        self.notes = self._limits_passed()
        return [
            self._with_script(job, os.path.dirname(os.path.dirname(path)) if files.get(path) is _hooks else self._home)
            for path, (_, jobs) in self._read.items()
            for job in jobs[:_MAX_JOBS]
        ]

    def _limits_passed(self) -> list[str]:
        """Returns a note if the search passed a limit. It names no path, which may be an excluded project's."""
        files = sum(size > _MAX_FILE or len(jobs) > _MAX_JOBS for (_, _, size), jobs in self._read.values())
        if not (count := files + self._crowded):
            return []
        limits = f"{_MAX_JOBS} hooks or jobs, or {_MAX_FILE >> 10} KiB of them"
        return [f"The search for cleaners is incomplete in {counted(count, 'place')} with over {limits}."]

    def _listed(self, folder: str, suffix: str) -> list[str]:
        try:
            paths = [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(suffix)]
        except OSError:
            return []
        if len(paths) > _MAX_JOBS:
            self._crowded += 1
        return paths[:_MAX_JOBS]

    def _take(
        self, before: dict[str, tuple[_Version, list[Job]]], path: str, read: Callable[[], Iterable[Job]]
    ) -> None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return  # most of them do not exist
        version, jobs = (status.st_ino, status.st_ctime_ns, status.st_size), []
        if path in before and before[path][0] == version:
            jobs = before[path][1]
        else:
            # What the scheduler or the agent cannot read either runs nothing.
            with suppress(OSError, ValueError, RecursionError):
                jobs = [job for job in read() if job.command.strip()][: _MAX_JOBS + 1]
        self._read[path] = version, jobs

    def _with_script(self, job: Job, folder: str) -> Job:
        """Adds to a job the start of the script that it runs. `folder` is the job's working folder."""
        words = job.command.split()[:3]
        for word in words[:1] if words and os.path.basename(words[0]) in _ONLY_READS else words:
            path = re.sub(r"^\$\{?\w+_PROJECT_DIR\}?/", "", word.replace('"', "").replace("'", ""))
            path = re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/)", lambda _: self._home, path)
            script = read_owned(os.path.join(folder, path), self._uid, _MAX_TEXT)
            if script and b"\0" not in script:
                return msgspec.structs.replace(job, script=to_text(script))
        return job


def _job(origin: str, command: str, stop: str) -> Job:
    return Job(text_of(origin), shorten(to_text(command.encode(errors="replace")), _MAX_TEXT), text_of(stop))


def _crontab(_: str, raw: bytes) -> Iterator[Job]:
    return (_job("A line of the user's crontab", line, "crontab -e") for line in _CRON_LINE.findall(to_text(raw)))


def _at_job(path: str, raw: bytes) -> Iterator[Job]:
    """Reads a spooled `at` job. The file's name is the queue's letter, then the job's number in five hex digits."""
    return _at_commands(int(os.path.basename(path)[1:6], 16), raw)


def _own_at_jobs() -> Iterator[Job]:
    for number in re.findall(rb"^\d+", _output("atq"), re.MULTILINE)[: _MAX_JOBS + 1]:
        yield from _at_commands(int(number), _output("at", "-c", number.decode()))


def _at_commands(number: int, raw: bytes) -> Iterator[Job]:
    """Yields an `at` job's commands, which follow a `cd` in braces and the environment, which is not kept."""
    _, found, commands = to_text(raw).partition("exit 1\n}\n")
    commands = re.sub(r"^.*<< 'marcinDELIMITER\w+'\n|^marcinDELIMITER\w+$", "", commands, flags=re.MULTILINE)
    if found:
        yield _job(f"The at job {number}", commands.strip(), f"atrm {number}")


def _unit(path: str, raw: bytes) -> Iterator[Job]:
    name = os.path.basename(path)
    triggers = [path.removesuffix("service") + kind for kind in ("timer", "path")]
    units = [*(os.path.basename(each) for each in triggers if os.path.exists(each)), name]
    for line in _EXEC_LINE.findall(to_text(raw).replace("\\\n", " ")):
        command = re.sub(r'^"([\w./-]+)"((?: "-\w+")?)', lambda match: match[0].replace('"', ""), line)
        stop = f"systemctl --user disable --now {shlex.join(units)}"
        yield _job(f"The user unit {name}", command.replace("%h", "~").replace("$$", "$"), stop)


def _launch_agent(path: str, raw: bytes) -> Iterator[Job]:
    import plistlib  # it brings an XML parser, which only macOS needs

    try:
        job = plistlib.loads(raw)
    except Exception as error:  # plistlib lets through whatever its handlers raise, such as IndexError
        raise ValueError(path) from error
    if isinstance(job, dict) and isinstance(words := job.get("ProgramArguments", [job.get("Program")]), list):
        command = shlex.join(word for word in words if isinstance(word, str))
        yield _job(f"The LaunchAgent {path}", command, f"launchctl bootout gui/$UID {shlex.quote(path)}")


def _hooks(path: str, raw: bytes) -> Iterator[Job]:
    text = file_text(raw, "replace")
    settings = tomllib.loads(text) if path.endswith(".toml") else json.loads(plain_json(text.encode()))
    if isinstance(settings, dict):
        parts = [settings.get("hooks"), settings.get("statusLine"), {"command": settings.get("notify")}]
        for command in _commands(parts):
            yield _job(f"A hook in {path}", command, f"${{EDITOR:-vi}} {shlex.quote(path)}")


def _commands(value: object) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(command := value.get("command"), str | list):
        yield command if isinstance(command, str) else shlex.join(map(str, command))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _commands(inner)


def _output(*argv: str) -> bytes:
    try:
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=5).stdout
    except subprocess.TimeoutExpired:
        return b""
