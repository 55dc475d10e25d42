"""Recognises a command line or script that waits or loops, and then deletes or overwrites transcripts."""

import re

from sentinel import shell
from sentinel.agents import transcript_paths
from sentinel.agents.fields import basename
from sentinel.agents.registry import unwrap
from sentinel.model.host import Job, Process
from sentinel.shell import scripts
from sentinel.shell.wrappers import shell_operands


class _Paths(shell.Paths):
    def __init__(self, aimed: re.Pattern[str]) -> None:
        self._aimed = aimed

    def is_folder(self, path: str) -> bool:
        return transcript_paths.is_above(path, self._aimed) or super().is_folder(path)


def is_cleaner(process: Process, aimed: re.Pattern[str], *, once: bool = False) -> bool:
    """With `once`, it need neither wait nor loop."""
    if not process.argv:
        return False
    program, arguments = basename(process.argv[0]), process.argv[1:]
    reading = shell.Reading(process.cwd, _Paths(aimed))
    if shell.INTERPRETER.fullmatch(program):
        inline, given = scripts.inline_code(arguments, "")
        reading.code(process.script or inline, given, program)
    elif wrapped := unwrap(process.argv):
        reading.script(wrapped[1])
    elif shell.SHELL.fullmatch(program) and process.script:
        reading.script(process.script, shell_operands(process.argv)[1][1:])
    elif shell.SHELL.fullmatch(program) or program == "watch":
        reading.command(process.argv)
    return any(_destroys(action, aimed, once) for action in reading.actions)


def destroys(command: str, aimed: re.Pattern[str], tool: str = "") -> bool:
    return bool(targets(command, aimed, tool))


def targets(command: str, aimed: re.Pattern[str], tool: str = "") -> list[str]:
    """Returns the paths and globs of the transcripts that the command destroys."""
    reading = shell.Reading(None, _Paths(aimed))
    reading.script(command, tool=tool)
    return [action.target or "" for action in reading.actions if _destroys(action, aimed, True)]


def is_cleaning(job: Job, aimed: re.Pattern[str]) -> bool:
    return destroys(job.command, aimed) or script_cleans(job, aimed)


def script_cleans(job: Job, aimed: re.Pattern[str]) -> bool:
    """Whether the job's script destroys transcripts, with the arguments that the job gives it."""
    if not job.script:
        return False
    first, words = job.script.partition("\n")[0], shell.launched(job.command.split()).argv or [""]
    named = [*re.findall(r"[\w.]+", first if first.startswith("#!") else ""), *map(basename, words[:2])]
    runner = next((name for name in named if shell.INTERPRETER.fullmatch(name)), "sh")
    has_runner = basename(words[0]) == runner or shell.SHELL.fullmatch(basename(words[0]))
    process = Process(0, (runner, *(words[1:] if has_runner else words)), script=job.script)
    return is_cleaner(process, aimed, once=True)


def _destroys(action: shell.Action, aimed: re.Pattern[str], once: bool) -> bool:
    counts = action.when == "later" or (once and action.when == "now")
    return (
        counts
        and action.effect in shell.DESTROYS
        and transcript_paths.is_aimed(action.target or "", action.spared, aimed)
    )
