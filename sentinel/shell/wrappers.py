"""Finds the program behind those that only start another, such as `sudo`, `env` and `timeout`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

SHELL = re.compile(r"-?(ba|z|da|k|a|fi|pw)?sh")
POSIX_SHELL = re.compile(r"-?(ba|z|da|k)?sh(-[\d.]+)?")
OTHER_SHELL = re.compile(r"(pwsh|powershell|cmd|fish|nu|t?csh|xonsh|elvish)(\.exe)?", re.IGNORECASE)
INTERPRETER = re.compile(r"(python|perl|ruby|node|nodejs|bun|deno)[\d.]*")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
# What stands before the subcommand, in a git command whose words are joined by spaces.
GIT_OPTIONS = re.compile(r"^git (?:(?:-[Cc]|--git-dir|--work-tree) \S+ |(?!-[Cc] |--git-dir |--work-tree )-\S+ )+")


class _Wrapper(NamedTuple):
    valued: str = ""  # its options that take the next word
    operands: int = 0  # its own, before the command
    script: str = ""  # its options whose value is shell text
    folder: str = ""  # its options whose value is the folder to run in
    joins: bool = False  # it hands its operands to a shell, as one text


_PLAIN = "nohup setsid command builtin busybox toybox coproc noglob unbuffer chronic fakeroot eatmydata bunx run0"
_AS_USER = _Wrapper("-u --user -g --group -G -s --shell", script="-c --command")
_TIMEOUT = _Wrapper("-s --signal -k --kill-after", 1)
_WRAPPERS = {
    **dict.fromkeys(_PLAIN.split(), _Wrapper()),
    **dict.fromkeys(("poetry run", "pdm run", "pipenv run", "hatch run", "bundle exec", "pnpm exec"), _Wrapper()),
    **dict.fromkeys(("uv run", "uvx"), _Wrapper("--with --extra --group --python -p --project --package --from")),
    **dict.fromkeys(("chroot", "taskset", "chrt", "faketime", "setarch"), _Wrapper(operands=1)),
    **dict.fromkeys(("strace", "ltrace"), _Wrapper("-e -o -p -s -u -E -P")),
    **dict.fromkeys(("tmux new", "tmux new-session", "tmux new-window"), _Wrapper("-s -n -t -c -x -y", joins=True)),
    **dict.fromkeys(("su", "sg"), _AS_USER._replace(operands=1)),
    "runuser": _AS_USER,
    "timeout": _TIMEOUT,
    "gtimeout": _TIMEOUT,
    "sudo": _Wrapper("-u --user -g --group -C -h --host -p --prompt -r -t -T -U", folder="-D --chdir"),
    "doas": _Wrapper("-u -C"),
    "pkexec": _Wrapper("--user"),
    "env": _Wrapper("-u --unset -P", script="-S --split-string", folder="-C --chdir"),
    "exec": _Wrapper("-a"),
    "time": _Wrapper("-f --format -o --output"),
    "nice": _Wrapper("-n --adjustment"),
    "ionice": _Wrapper("-c --class -n --classdata"),
    "stdbuf": _Wrapper("-i --input -o --output -e --error"),
    "caffeinate": _Wrapper("-t -w"),
    "flock": _Wrapper("-w --wait --timeout -E --conflict-exit-code", 1, "-c --command"),
    "script": _Wrapper(operands=1, script="-c --command"),
    "screen": _Wrapper("-S -c"),
    "unshare": _Wrapper("-S --setuid -G --setgid", folder="-w --wd"),
    "nsenter": _Wrapper("-t --target -S -G"),
    "setpriv": _Wrapper("--reuid --regid --groups --inh-caps"),
    "prlimit": _Wrapper(),
    "npx": _Wrapper("-p --package", script="-c --call"),
    "systemd-inhibit": _Wrapper("--what --who --why --mode"),
    "systemd-run": _Wrapper("-u --unit -p --property -E --setenv --on-active --on-calendar --uid"),
    "watch": _Wrapper("-n --interval", joins=True),
    "xargs": _Wrapper("-I -J -E -d --delimiter -n --max-args -P --max-procs -L -s -a --arg-file"),
    "parallel": _Wrapper("-I -j --jobs -n -N"),
}
_FIRST_WORDS = {name.split()[0] for name in _WRAPPERS}


class Launch(NamedTuple):
    argv: list[str]  # `sh -c TEXT` where a wrapper takes shell text; otherwise the end of the words that were given
    wrappers: tuple[str, ...] = ()
    assignments: tuple[str, ...] = ()
    folder: str | None = None
    placeholder: str | None = None  # where `xargs` puts what it is fed

    @property
    def program(self) -> str:
        return self.argv[0].rpartition("/")[2] if self.argv else ""


def launched(argv: Sequence[str]) -> Launch:
    """Returns the program behind any wrappers. A wrapper that is given no command is itself the program."""
    if not argv or argv[0].rpartition("/")[2] not in _FIRST_WORDS:
        return Launch(list(argv))
    launch, at = Launch([]), 0
    while at < len(argv) and (name := argv[at].rpartition("/")[2]) in _FIRST_WORDS:
        name = name if name in _WRAPPERS else " ".join([name, *argv[at + 1 : at + 2]])
        if name not in _WRAPPERS or (name == "command" and {"-v", "-V"} & set(argv[at + 1 : at + 2])):
            break
        inner, after = _step_over(name, argv, at + 1 + name.count(" "), launch)
        if inner.argv:
            return inner
        if after >= len(argv):
            break
        launch, at = inner, after
    return launch._replace(argv=list(argv[at:]))


def _step_over(name: str, argv: Sequence[str], at: int, launch: Launch) -> tuple[Launch, int]:
    wrapper, assignments = _WRAPPERS[name], list(launch.assignments)
    scripts, folders, operands = wrapper.script.split(), wrapper.folder.split(), wrapper.operands
    valued = {*wrapper.valued.split(), *scripts, *folders}
    launch = launch._replace(wrappers=(*launch.wrappers[:16], name))
    while at < len(argv):
        word = argv[at]
        if word.startswith("-"):
            option, value = _option(word, valued)
            if option in valued and not value and at + 1 < len(argv):
                value = argv[(at := at + 1)]
            if option in scripts:
                text = " ".join([value, *argv[at + 1 :]]) if name == "env" else value
                return launch._replace(argv=["sh", "-c", text], assignments=tuple(assignments)), at
            if option in folders:
                launch = launch._replace(folder=value)
            elif name in ("xargs", "parallel") and option in ("-I", "-J", "--replace"):
                launch = launch._replace(placeholder=value)
        elif ASSIGNMENT.match(word):
            assignments.append(word)
        elif operands or (name == "runuser" and {"-c", "--command"} & set(argv[at + 1 : at + 2])):
            operands = max(operands - 1, 0)
        else:
            break
        at += 1
    joined = ["sh", "-c", " ".join(argv[at:])] if wrapper.joins and at < len(argv) else []
    return launch._replace(argv=joined, assignments=tuple(assignments)), at


def _option(word: str, valued: set[str]) -> tuple[str, str]:
    """Returns an option and the value in the same word. In a group like `-Eu`, the first that takes a value counts."""
    if word.startswith("--"):
        option, _, value = word.partition("=")
        return option, value
    return next(((f"-{each}", word[at + 1 :]) for at, each in enumerate(word) if f"-{each}" in valued), (word, ""))


def shell_operands(argv: Sequence[str]) -> tuple[bool, list[str]]:
    """Returns whether a shell's arguments have `-c`, and the words after its options."""
    at, inline = 1, False
    while at < len(argv) and argv[at].startswith(("-", "+")):
        word = argv[at]
        letters = "" if word.startswith("--") else word
        inline = inline or "c" in letters
        at += 2 if letters.endswith(("o", "O")) or word in ("--rcfile", "--init-file") else 1
    return inline, list(argv[at:])


def inline_script(argv: Sequence[str]) -> str | None:
    """The text of `SHELL -c TEXT`, also behind wrappers."""
    launch = launched(argv)
    inline, operands = shell_operands(launch.argv)
    return operands[0] if inline and operands and SHELL.fullmatch(launch.program) else None


def plain_command(argv: Sequence[str]) -> str | None:
    """The command of `SHELL -c COMMAND`, for a login shell too."""
    if len(argv) < 3 or not POSIX_SHELL.fullmatch(argv[0].rpartition("/")[2]):
        return None
    return (
        argv[-1]
        if [word for word in argv[1:-1] if word not in ("-l", "--norc", "--noprofile")] in (["-c"], ["-lc"])
        else None
    )
