"""The isolated level's own copy of the program, with an interpreter that the watched user cannot change."""

import json
import os
import re
import shutil
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import sentinel
from sentinel.config.installation import PROGRAM
from sentinel.install.steps import call
from sentinel.model.errors import SentinelError

CURRENT = PROGRAM / "current"
PYTHON = CURRENT / "bin/python"
LAUNCHER = CURRENT / "bin/sentinel"

_DISTRIBUTION = "session-sentinel"
_DESCRIBE = "import json, sys, sysconfig; print(json.dumps([sysconfig.get_config_var('EXT_SUFFIX'), sys.path]))"
_HIDDEN = ("/home/", "/root/", "/Users/", "/tmp/", "/var/tmp/", "/run/")  # the units cannot rely on these


@dataclass(frozen=True)
class Program:
    interpreter: Path
    files: dict[str, Path]  # by their names below site-packages
    folder: Path  # named for its content, so that an upgrade is built beside the copy in use

    @classmethod
    def running(cls) -> "Program":
        interpreter, files = _interpreter(), dict(sorted(_files()))
        digest = sha256(os.fsencode(interpreter))
        for name, source in files.items():
            digest.update(sha256(os.fsencode(name)).digest() + sha256(source.read_bytes()).digest())
        return cls(interpreter, files, PROGRAM / f"{sentinel.__version__}-{digest.hexdigest()[:12]}")

    def copy(self) -> None:
        if not (self.folder / "bin/sentinel").exists():  # written last
            shutil.rmtree(self.folder, ignore_errors=True)
            if not self.interpreter.exists():
                copy_python(Path(sys.base_prefix), self.interpreter.parents[1])
            call(self.interpreter, "-I", "-m", "venv", "--without-pip", self.folder)
            python = self.folder / "bin/python"
            site = Path(
                call(python, "-I", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").stdout.strip()
            )
            for name, source in self.files.items():
                (site / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, site / name)
            # sqlite-utils requires pip, which is a sixth of the copy's code and is never loaded.
            call(python, "-I", "-m", "compileall", "-q", "-j", "0", "-x", "/site-packages/pip/", site, check=False)
            call(python, "-I", "-c", "import sentinel.daemon.loop, sentinel.daemon.worker_rounds")
            os.sync()
            (self.folder / "bin/sentinel").write_text(f'#!/bin/sh\nexec {PYTHON} -I -m sentinel "$@"\n')
            (self.folder / "bin/sentinel").chmod(0o755)
        (link := PROGRAM / "next").unlink(missing_ok=True)
        link.symlink_to(self.folder.name)
        link.replace(CURRENT)


def copy_python(source: Path, target: Path) -> None:
    """Copies a Python installation. Links are followed, so that none leads back to the user's files."""
    staging = target.with_name("python.new")
    shutil.rmtree(staging, ignore_errors=True)
    unwanted = shutil.ignore_patterns("site-packages", "include", "share")
    shutil.copytree(source, staging, ignore=unwanted, copy_function=shutil.copy)
    for path in (staging, *staging.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)
    staging.rename(target)


def within_reach(path: Path) -> Path | None:
    """Returns a file or folder on the way to `path`, through links too, that somebody other than root can change."""
    for part in (*reversed(path.parents), path):
        try:
            status = part.lstat()
        except FileNotFoundError:
            return None  # only root can create it
        if stat.S_ISLNK(status.st_mode):
            if found := within_reach(Path(os.path.normpath(part.parent.resolve() / os.readlink(part)))):
                return found
        elif status.st_uid or status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid):
            return part
    return None


def _interpreter() -> Path:
    """Finds a Python that only root can change. It must be of this version, since compiled libraries are copied."""
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for candidate in (Path("/usr/bin", name), Path("/usr/local/bin", name), Path(os.path.realpath(sys.executable))):
        if candidate.exists() and _is_safe(candidate):
            suffix, paths = json.loads(call(candidate, "-I", "-S", "-c", _DESCRIBE).stdout)
            if suffix == sysconfig.get_config_var("EXT_SUFFIX") and all(_is_safe(Path(path)) for path in paths):
                return candidate
    # uv's builds run from any folder, and load only the system's libraries. Homebrew's and python.org's do neither.
    if sysconfig.get_config_var("PYTHON_BUILD_STANDALONE"):
        return PROGRAM / f"{name}.{sys.version_info.micro}/bin/{name}"
    raise SentinelError(
        f"The isolated level needs a {name} that only root can change, outside every home, and there is none."
        " Install Sentinel with the system's own Python, or with uv's, which is then copied:"
        " uv tool install --managed-python ."
    )


def _is_safe(path: Path) -> bool:
    return not os.path.realpath(path).startswith(_HIDDEN) and within_reach(path) is None


def _files() -> Iterator[tuple[str, Path]]:
    package = Path(sentinel.__file__).parent
    trees = [("sentinel", package)]
    if not (package / "units").exists():  # a checkout
        trees += [(f"sentinel/units/{name}", package.parent / name) for name in ("rules", "systemd", "launchd")]
    for prefix, tree in trees:
        for path in tree.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield f"{prefix}/{path.relative_to(tree)}", path
    for distribution in _distributions():
        own = distribution.name == _DISTRIBUTION
        if distribution.files is None:
            raise SentinelError(f"{distribution.name} has no list of its files. Install Sentinel into a virtualenv.")
        for file in distribution.files:
            # A .pth file would put the original folders on the copy's path.
            wanted = ".." not in file.parts and file.suffix not in (".pyc", ".pth") and file.name != "direct_url.json"
            if wanted and (not own or file.parts[0].endswith(".dist-info")) and Path(file.locate()).is_file():
                yield str(file), Path(file.locate())


def _distributions() -> list[metadata.Distribution]:
    """Returns Sentinel's requirements and installed extras, with their own requirements."""
    found: dict[str, metadata.Distribution] = {}
    waiting = [_DISTRIBUTION]
    while waiting:
        with suppress(metadata.PackageNotFoundError):  # for another platform, or an extra that was not asked for
            distribution = metadata.distribution(waiting.pop())
            if found.setdefault(distribution.name, distribution) is distribution:
                for requirement in distribution.requires or ():
                    extra = re.search(r"""extra\s*==\s*['"](.*?)['"]""", requirement)
                    if not extra or (distribution.name == _DISTRIBUTION and extra[1] != "dev"):
                        waiting.append(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])
    return list(found.values())
