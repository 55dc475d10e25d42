"""Reads a repository through git. Content comes from blobs, so no diff driver or attribute can hide a loss."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sentinel.memory.entries import MAX_BYTES, decode
from sentinel.model.errors import SentinelError
from sentinel.model.text import to_text

_REGULAR = "100"  # the start of a file's mode, unlike that of a link or a submodule
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames")

Tree = dict[str, str]  # blob ids by path


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    old: str | None  # None where there is no regular file
    new: str | None


class Repository:
    def __init__(self) -> None:
        self.top = Path()
        try:
            self.top = self.path("--show-toplevel")
        except FileNotFoundError:
            raise SentinelError("The guard needs git, which is not on the PATH.") from None
        self._reader: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        if self._reader:
            self._reader.communicate()

    def git(self, *arguments: str, index: str | None = None, may_fail: bool = False) -> str:
        env = os.environ | {"GIT_LITERAL_PATHSPECS": "0"} | ({"GIT_INDEX_FILE": index} if index else {})
        done = subprocess.run(["git", *arguments], cwd=self.top, env=env, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode and not may_fail:
            reason = to_text(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ").rstrip(".")
            raise SentinelError(f"git {arguments[0]} failed: {reason}.")
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def path(self, *question: str) -> Path:
        return (self.top / self.git("rev-parse", *question)).absolute()

    def commit(self, name: str) -> str | None:
        return (
            self.git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", may_fail=True)
            or None
        )

    @cached_property
    def head(self) -> str | None:
        return self.commit("HEAD")

    def committed(self) -> Tree:
        rows = (row.partition("\t") for row in self.git("ls-tree", "-r", "-z", "HEAD").split("\0"))
        return {path: about.split()[2] for about, _, path in rows if about.startswith(_REGULAR)}

    def staged(self, index: str | None = None) -> list[Change]:
        output = self.git("diff-index", "--cached", "--ita-invisible-in-index", *_RAW, "HEAD", "--", index=index)
        return next(_commits(f"HEAD\0{output}"))

    @contextmanager
    def everything_staged(self) -> Iterator[str]:
        """A spare index, as `git commit --all` would make it."""
        with tempfile.TemporaryDirectory() as folder:
            index = shutil.copy2(self.path("--git-path", "index"), os.path.join(folder, "index"))
            self.git("add", "--update", index=index)
            yield index

    def history(self, since: str | None, pathspecs: Sequence[str], limit: int) -> list[list[Change]]:
        """Returns each commit's changes, newest first. A merge counts as one change to the branch merged into."""
        options = ("--first-parent", "-m", "--no-show-signature", "--no-follow", "--no-color", "--format=%H", *_RAW)
        span = f"{since}..HEAD" if since else "HEAD"
        return list(_commits(self.git("log", *options, f"--max-count={limit}", span, "--", *pathspecs)))

    def text(self, blob: str | None) -> str:
        return decode(self.content(blob))

    def content(self, blob: str | None) -> bytes:
        """Returns a blob's content, up to MAX_BYTES."""
        if not blob:
            return b""
        if not self._reader:
            pipe = subprocess.PIPE
            self._reader = subprocess.Popen(["git", "cat-file", "--batch"], cwd=self.top, stdin=pipe, stdout=pipe)
        questions, answers = self._reader.stdin, self._reader.stdout
        assert questions and answers
        questions.write(f"{blob}\n".encode())
        questions.flush()
        if len(header := answers.readline().split()) != 3:
            raise SentinelError(f"git cannot read the object {blob}. See: git fsck")
        raw = answers.read(min(int(header[2]), MAX_BYTES))
        for left in range(int(header[2]) - len(raw) + 1, 0, -MAX_BYTES):
            answers.read(min(left, MAX_BYTES))
        return raw


def _commits(output: str) -> Iterator[list[Change]]:
    changes: list[Change] | None = None
    fields = iter(output.split("\0"))
    for field in map(str.strip, fields):
        if field.startswith(":") and changes is not None:
            old_mode, new_mode, old, new, status = field[1:].split()
            change = Change(next(fields), _blob(old_mode, old), _blob(new_mode, new))
            if status != "U" and change.old != change.new:
                changes.append(change)
        elif field:
            if changes is not None:
                yield changes
            changes = []
    if changes is not None:
        yield changes


def _blob(mode: str, name: str) -> str | None:
    return name if mode.startswith(_REGULAR) else None
