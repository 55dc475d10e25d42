"""Ways in which the watched user can become root with nobody at the keyboard, which undoes any level."""

import grp
import os
import pwd
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sentinel.model.views import Remark
from sentinel.system import journal

SUDOERS = Path("/etc/sudoers")
JOURNALS = Path("/var/log/journal")
_ROOT_GROUPS = ("docker", "lxd", "incus-admin", "libvirt", "disk")
_NO_PASSWORD = re.compile(r"\bNOPASSWD\s*:|!authenticate\b")
_MAX_INCLUDES = 8
_HARM = "so an agent can become root, and stop Sentinel or rewrite its store and the system's logs."


def exposures(uid: int) -> list[Remark]:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return []  # a uid with no account is in no group, and cannot use sudo
    name, groups = account.pw_name, set()
    for gid in os.getgrouplist(name, account.pw_gid):
        with suppress(KeyError):  # a group with no name grants nothing here
            groups.add(grp.getgrgid(gid).gr_name)
    found = [
        Remark(f"{name} is in the {group} group, {_HARM}", f"sudo gpasswd --delete {name} {group}")
        for group in _ROOT_GROUPS
        if group in groups
    ]
    if file := passwordless(SUDOERS, {name, f"#{uid}", "ALL", *(f"%{group}" for group in groups)}):
        found.append(Remark(f"{name} can use sudo with no password, {_HARM}", f"sudo visudo --file {file}"))
    return found


def passwordless(sudoers: Path, names: set[str]) -> Path | None:
    """The file with a rule that needs no password, for one of these users or groups. Hosts and commands are ignored."""
    rules = list(_lines(sudoers, 0))
    names = set(names)
    for _, line in rules * 2:  # an alias may name one that is defined after it
        if (alias := re.match(r"User_Alias\s+(\w+)\s*=(.*)", line)) and _lists(alias[2], names):
            names.add(alias[1])
    for file, line in rules:
        subject = re.match(r"Defaults(?::|(?=\s))(\S*)|(\S+)", re.sub(r"\s*,\s*", ",", line))
        if subject and _NO_PASSWORD.search(line) and _lists(subject[1] or subject[2] or "ALL", names):
            return file
    return None


def _lists(text: str, names: set[str]) -> bool:
    words = {word.strip().strip('"') for word in text.split(",")}
    return bool(words & names) and not any(f"!{name}" in words for name in names)


def _lines(path: Path, depth: int) -> Iterator[tuple[Path, str]]:
    try:
        text = path.read_text(errors="replace").replace("\\\n", " ")
    except OSError:
        return  # only the isolated daemon and root can read it
    for line in map(str.strip, text.split("\n")):
        if (include := re.fullmatch(r"[#@]include(dir)?\s+(.*)", line)) and depth < _MAX_INCLUDES:
            target = path.parent / include[2].strip('"')
            in_folder = (each for each in sorted(target.glob("*")) if "." not in each.name and each.name[-1] != "~")
            for each in in_folder if include[1] else [target]:
                yield from _lines(each, depth + 1)
        elif rule := re.sub(r"#(?!\d).*", "", line):
            yield path, rule


def ask_sudo(uid: int) -> list[Remark]:
    """Asks sudo for the user's rules when the daemon cannot read them. Call it once a start, since sudo logs it."""
    sudo = shutil.which("sudo", path="/usr/bin:/bin")
    if not sudo or os.geteuid() != uid or os.access(SUDOERS, os.R_OK):
        return []
    import subprocess  # slow to import, and `status` does without it

    try:
        listed = subprocess.run(
            [sudo, "-n", "-l"], capture_output=True, text=True, errors="replace", timeout=10, env={}
        )
    except (OSError, subprocess.TimeoutExpired):
        return []  # this is only advice, and must not hold up the start
    found = _NO_PASSWORD.search(listed.stdout)
    text = f"When the service started, you could use sudo with no password, {_HARM} The rule may be in /etc/sudoers.d."
    return [Remark(text, "sudo visudo && sentinel install")] if found else []


def forgetful_journal() -> list[Remark]:
    if not os.path.exists(journal.SOCKET) or JOURNALS.is_dir():
        return []
    text = (
        "The system's log is kept only in memory, and is closed to ordinary users. Checkpoints in it vouch for nothing"
        " at the user level, and only until the next boot at the isolated level."
    )
    return [Remark(text, f"sudo install -d -g systemd-journal -m 2755 {JOURNALS} && sudo journalctl --flush")]
