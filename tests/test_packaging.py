"""Sentinel as users get it, away from the checkout. Only its dependencies are borrowed from the tests' environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests import program
from tests.needs import need_program
from tests.rig.keeper import REPOSITORY

SHIPPED = ("rules", "systemd", "launchd")


def run(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    need_program("git")
    for step in ("init", "add .", "-c user.name=t -c user.email=t@example.com -c commit.gpgsign=no commit -m t"):
        run("git", *step.split(), cwd=source)
    return f"git+{source.as_uri()}"


def run_the_drill(sentinel, home):
    """As the watched user, who is let read the borrowed dependencies wherever the checkout lies."""
    own = program.Sentinel(sentinel.scratch, home)
    own.store, own.env = home / "store", own.env | {"HOME": str(home.path)}
    if os.geteuid() != home.owner:
        reading = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        own.launcher = ["setpriv", f"--reuid={home.owner}", f"--regid={home.owner}", "--clear-groups", *reading]
    assert own("connect", "--agent", "claude-code").returncode == 0
    assert (home / ".local/state/sentinel/memory/client.py").exists()
    with own.daemon():
        drill = own("drill", "--json")
    assert [json.loads(line)["result"] for line in drill.stdout.splitlines()] == ["caught"] * 4, drill


def do_the_main_job(sentinel, home, scratch):
    session = home.session("rm -rf ~/.claude/projects/other")
    assert [each["kind"] for each in sentinel.scan()] == ["rule-match"]
    session.path.unlink()
    assert "transcript-deleted" in [each["kind"] for each in sentinel.scan()]
    assert list(sentinel.restored(session.id).values()) == [session.written]
    assert sentinel("report", "--out", scratch / "report.html").returncode == 0
    assert session.id[:8] in (scratch / "report.html").read_text()
    assert sentinel("verify", "--deep").returncode == 0


@pytest.mark.parametrize("form", [wheel, git_url])
def test_it_installs_and_does_its_main_job(sentinel, home, scratch, monkeypatch, form):
    source, environment = scratch / "source", scratch / "environment"
    for name in ("sentinel", *SHIPPED):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    venv.create(environment, symlinks=True)
    python, (packages,) = environment / "bin/python", environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    run(python, "-m", "pip", "install", *offline, "--ignore-installed", form(source), cwd=scratch)
    shutil.rmtree(source)
    monkeypatch.setattr(program, "PROGRAM", environment / "bin/sentinel")

    run_the_drill(sentinel, home)
    if form is wheel:  # pip builds the same wheel from the URL
        do_the_main_job(sentinel, home, scratch)

    where = "import sys; from sentinel.config.rule_files import shipped_path as at; print(at(sys.argv[1]))"
    for name in SHIPPED:
        installed = Path(run(python, "-c", where, name, cwd=scratch).strip())
        assert installed.is_relative_to(environment)
        assert {path.name for path in installed.iterdir()} == {path.name for path in (REPOSITORY / name).iterdir()}
