"""A starter vault: its files, and a repository with the guard."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing
from datetime import date
from pathlib import Path

from sentinel.agents import instructions
from sentinel.agents.loading import INSTRUCTION_FILE
from sentinel.agents.registry import AGENTS
from sentinel.config.memory import MemorySettings
from sentinel.memory import home_files
from sentinel.memory.guard import git_hooks
from sentinel.memory.guard.repository import Repository
from sentinel.model.errors import SentinelError

_BOOT = """\
# This folder is a long-term memory

Read `{file}` before you start work. Each of its entries begins with the date on which it was learned.

- Write what happened today in `{daily}/YYYY-MM-DD.md`.
- Put anything that is not sorted yet in `{inbox}/`.
- Do not write to `{file}` yourself. Propose a fact with Sentinel's `propose` tool, or with
  `sentinel memory propose --claim TEXT --source TEXT --source-date YYYY-MM-DD`. A person then reviews it.
- Move old entries to `{archive}`, and never delete them.
- Run `sentinel memory check` before you commit.
"""


def write_files(folder: Path, settings: MemorySettings, today: date) -> list[str]:
    """Creates the starter files that are missing, and returns their names. Nothing that exists is changed."""
    archive = f"{os.path.splitext(settings.file)[0]}-Archive.md"
    files = {
        settings.file: "# Memory\n",
        archive: "# Archive\n",
        f"{settings.inbox}/.gitkeep": "",
        f"{settings.daily}/{today}.md": f"# {today}\n",
        INSTRUCTION_FILE: _BOOT.format(file=settings.file, daily=settings.daily, inbox=settings.inbox, archive=archive),
        **dict.fromkeys(_importing_files(), f"@./{INSTRUCTION_FILE}\n"),
    }
    missing = [name for name in files if not os.path.lexists(folder / name)]
    for name in missing:
        home_files.write(folder / name, files[name].encode())
    return missing


def _importing_files() -> Iterator[str]:
    """The instruction file of each agent that has one of its own, and can import the boot file there."""
    for agent in AGENTS.values():
        own = agent.instructions
        if own.imports and own.files and instructions.loader_of(own.files[0]) == agent.name:
            yield own.files[0]


def guard(folder: Path, written: Sequence[str], arguments: Sequence[str]) -> Iterator[str]:
    """Installs the guard, and yields messages for the user. A repository is created only if there is none."""
    if not shutil.which("git"):
        raise SentinelError("The guard needs git, which is not on the PATH.")
    with chdir(folder):
        if is_new := subprocess.run(["git", "rev-parse", "--git-dir"], capture_output=True).returncode != 0:
            subprocess.run(["git", "init", "--quiet"], capture_output=True)  # `Repository` says what went wrong
        with closing(Repository()) as repository:
            if is_new:
                repository.git("add", "--", *written, may_fail=True)
                repository.git("commit", "--message=Start the memory", may_fail=True)
                yield "Made it a git repository." + ("" if repository.head else " Commit the files yourself.")
            git_hooks.install(repository, arguments)
            yield f"The guard now refuses a commit in {repository.top} that loses memory."
