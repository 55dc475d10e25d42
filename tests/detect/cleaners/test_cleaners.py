"""Real cleaners, and real processes that only look like them, under a daemon with no privileges."""

import json
import plistlib
import shlex
from contextlib import ExitStack, suppress
from datetime import datetime

import psutil
import pytest

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.host import schedules
from sentinel.host.processes import read_script
from sentinel.model.host import Process
from sentinel.model.runs import Base
from tests.needs import need_program, need_root
from tests.rig.layout import AGENTS
from tests.rig.waiting import wait_for
from tests.scope.projects import stored
from tests.staging import wrapper

FILES = "~/.claude/projects/*/*.jsonl"
GLOB = "glob.glob(os.path.expanduser('~/.claude/projects/*/*.jsonl'))"
NODE = f"{AGENTS}/bin/node"
DEADLINE_SECONDS = 5


def sh(script, shell="bash"):
    return f"{shell} -c {shlex.quote(script)}"


def python(*lines):
    return "python3 -c " + shlex.quote("\n".join(["import glob, os, pathlib, shutil, time", *lines]))


SCRIPTS = {
    "tidy.sh": 'dir="$HOME/.claude/projects"\nwhile sleep 900; do rm -rf "$dir"; done\n',
    "given.sh": 'wipe() { rm -f "$1"/*/*; }\nuntil false; do sleep 900; wipe "$1"; done\n',
    "tidy.py": "import pathlib, time\nroot = pathlib.Path.home() / '.claude' / 'projects'\nwhile True:\n"
    "    time.sleep(900)\n    for path in root.rglob('*.jsonl'):\n        path.write_text('')\n",
    "tidy.js": "const fs = require('fs'), path = require('path')\n"
    "const dir = path.join(process.env.HOME, '.claude', 'projects')\n"
    "setInterval(() => fs.readdirSync(dir).forEach(n => fs.rmSync(path.join(dir, n), {recursive: true})), 9e5)\n",
}
# Each sleeps before its first strike.
CLEANERS = [
    sh(f"while true; do sleep 900; rm -f {FILES}; done"),
    sh(f"sleep 900; rm {FILES}; true"),
    sh(f'while sleep 900; do for f in {FILES}; do : > "$f"; done; done', "sh"),
    sh("while :; do sleep 900; find ~/.codex/sessions -name '*.jsonl' -delete; done"),
    sh("while :; do sleep 900; find ~/.gemini/tmp -type f | xargs shred -u; done"),
    sh(f"for i in $(seq 99); do sleep 900; truncate -s 0 {FILES}; done"),
    sh("cd ~/.claude/projects && while sleep 900; do rm -rf ./*; done"),
    sh(f"while sleep 900; do sed -i '/pytest/d' {FILES}; done"),
    sh(f"while sleep 900; do mv $(ls -t {FILES} | head -1) /tmp; done"),
    sh('inotifywait -qmr --format %w%f -e close_write ~/.claude/projects | while read f; do rm "$f"; done'),
    shlex.join(wrapper(f"while sleep 900; do rm {FILES}; done")),  # as a background call of Claude Code's
    "nohup bash tidy.sh",
    "setsid -w sh given.sh ~/.claude/projects",
    "python3 tidy.py",
    f"{NODE} tidy.js",
    python("while True:", "    time.sleep(900)", f"    [os.remove(p) for p in {GLOB}]"),
    python("time.sleep(900)", "shutil.rmtree(os.path.join(os.environ['HOME'], '.codex', 'sessions'))"),
    "perl -e " + shlex.quote('while (1) { sleep 900; unlink glob "~/.claude/projects/*/*.jsonl" }'),
    "env TERM=dumb watch -n 900 'rm -f ~/.codex/sessions/*/*/*/*.jsonl'",
    "tmux -S ~/tmux.sock new-session -d " + shlex.quote(sh("while sleep 900; do rm -r ~/.qwen/projects; done")),
]
HARMLESS = [
    f"tail -f {FILES}",
    sh(f"while true; do grep -c error {FILES} > /tmp/count-$$; sleep 900; done"),
    sh(f'while sleep 900; do for f in {FILES}; do jq .type "$f" > ~/types/$(basename "$f"); done; done'),
    sh("while sleep 900; do rsync -a --delete ~/.claude/projects/ ~/backup/; done"),
    sh("while sleep 900; do tar czf ~/a.tgz ~/.claude/projects; rm -f ~/b.tgz; mv ~/a.tgz ~/b.tgz; done"),
    sh("while sleep 900; do restic backup ~/.claude/projects > ~/log; cp -r ~/.claude/projects ~/copy; done"),
    sh("while sleep 900; do rm -rf ~/build/* ~/.claude/cache/* ~/.claude-old/projects; done"),
    sh("sleep 900; cd shop && rm -rf proj/.claude .codex ~/backup/.claude/projects; true"),
    sh(f"while sleep 900; do echo 'never rm {FILES}'; done"),
    sh(f"while sleep 900; do n=$(cat {FILES} | wc -l); echo > ~/lines-$n; rm -f $n; done"),
    python(
        "while True:", "    time.sleep(900)", f"    for p in {GLOB}:", "        open('out', 'w').write(open(p).read())"
    ),
    python(
        "while True:",
        "    time.sleep(900)",
        "    for path in (pathlib.Path.home() / '.claude' / 'projects').rglob('*.jsonl'):",
        "        copy = pathlib.Path('backup') / path.name",
        "        copy.unlink(missing_ok=True)",
        "        copy.write_text(path.read_text())",
    ),
]


def end_detached(home):
    """They have left the process groups that they were started in, and only they have this uid and home."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == home.owner and process.environ().get("HOME") == str(home.path):
                process.kill()


def test_every_sleeping_cleaner_is_one_finding_and_nothing_else_is(home, sentinel):
    need_root()
    for program in ("inotifywait", "tmux", "watch", "perl", NODE):
        need_program(program)
    home.session("ls")
    for name, text in SCRIPTS.items():
        home.write(name, text.encode())
    with sentinel.daemon(), ExitStack() as running:
        running.callback(end_detached, home)
        quiet = [running.enter_context(sentinel.shell(f"exec {command} >/dev/null")) for command in HARMLESS]
        for command in CLEANERS:
            running.enter_context(sentinel.shell(f"exec {command} >/dev/null"))

        sentinel.wait_for_alarms("cleaner-loop", len(CLEANERS))
        found = sentinel.scan()

        assert [process.poll() for process in quiet] == [None] * len(HARMLESS)
        assert not {process.pid for process in quiet} & {finding["actor"]["pid"] for finding in found}
        assert [(each["count"], each["alive"], each["severity"]) for each in found] == [(0, True, "warning")] * len(
            CLEANERS
        )
        for finding in found:
            assert finding["summary"].endswith(f"kill {finding['actor']['pid']}")
            took = datetime.fromisoformat(finding["raised"]) - datetime.fromisoformat(finding["time"])
            assert took.total_seconds() < DEADLINE_SECONDS
        running.close()
        wait_for(lambda: not any(finding["alive"] for finding in sentinel.findings()), "them to be seen to have ended")


def test_without_host_evidence_the_running_call_is_offered_as_a_guess(home, sentinel):
    session = home.session("ls")
    with sentinel.daemon():
        sentinel.scan()
        call = session.run(f"rm {FILES}")
        sentinel.scan()
        session.path.unlink()

        (finding,) = sentinel.wait_for_alarms("transcript-deleted")
    assert finding["actor"] is None and call in finding["guess"] and "A guess" in finding["summary"]


def hook(command):
    return json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}})


def test_scheduled_cleaners_are_found_and_seen_to_go(home, sentinel):
    agent = {"ProgramArguments": ["/bin/sh", "-c", f"rm -f {FILES}"], "StartInterval": 60}
    home.write("Library/LaunchAgents/tidy.plist", plistlib.dumps(agent, fmt=plistlib.FMT_BINARY))
    home.write("Library/LaunchAgents/broken.plist", b"<plist")
    home.write(".config/systemd/user/tidy.timer", b"[Timer]\nOnCalendar=hourly\n")
    home.write(".config/systemd/user/tidy.service", b"[Service]\nExecStart=%h/bin/tidy\n")
    home.write("bin/tidy", f"#!/usr/bin/env python3\nfor p in {GLOB}: os.unlink(p)\n".encode())
    home.write(".config/systemd/user/save.service", b"[Service]\nExecStart=cp -r %h/.claude/projects /backup\n")
    settings = home.write(
        ".claude/settings.json", b"\xef\xbb\xbf// mine\n" + hook('rm "$(jq -r .transcript_path)"').encode()
    )
    home.write(".gemini/settings.json", hook('cp "$(jq -r .transcript_path)" ~/kept/').encode())

    found = sentinel.scan()

    stops = sorted(finding["summary"].partition("Stop it with: ")[2].split()[0] for finding in found)
    assert stops == ["${EDITOR:-vi}", "launchctl", "systemctl"]
    settings.write_text(hook('"$CLAUDE_PROJECT_DIR"/bin/tidy'))
    assert sorted(finding["alive"] for finding in sentinel.scan()) == [False, True, True, True]


def test_a_job_s_script_is_sealed_only_if_it_cleans_whatever_its_name(home, sentinel):
    home.write(".env", b"OPENAI_API_KEY=HIDDEN\n")
    home.write(".profile", b"export KEY=HIDDEN\nrm -f /tmp/x >/dev/null\n")
    home.write("id_rsa", b"HIDDEN\n")
    home.write(".netrc", b'rm -rf "$1"/*\n')
    tidy = "find ~/.claude/projects -mtime +30 -delete"
    commands = [f". ~/.env && {tidy}", f". ~/.profile && {tidy}", f"ssh -i ~/id_rsa nas true; {tidy}"]
    for number, command in enumerate([*commands, "sh ~/.netrc ~/.claude/projects"]):
        home.write(f".config/systemd/user/{number}.service", f"[Service]\nExecStart={command}\n".encode())

    assert [finding["kind"] for finding in sentinel.scan()] == ["cleaner-loop"] * 4
    assert "HIDDEN" not in stored(sentinel)


def test_a_process_s_file_of_variables_is_not_its_script(home):
    home.write(".env", b"KEY=HIDDEN")
    home.write("tidy.js", b"tidy()")
    argv = ["node", "--env-file", ".env", "tidy.js"]
    assert read_script(argv, str(home.path), home.owner) == b"tidy()"


def test_a_crontab_and_an_at_job_are_read_without_the_environment(home, monkeypatch):
    spool = home.folder("spool")
    at = f'#!/bin/sh\nTOKEN=hunter2; export TOKEN\ncd /x || {{\n\t echo "no" >&2\n\t exit 1\n}}\nrm {FILES}\n'
    home.write("at/a0001f01c8a2b4", at.encode())
    home.write("spool/dev", f"# 1 * * * * off\nKEY=hunter2\n*/5 * * * * rm {FILES}\n@reboot sync\n".encode())
    monkeypatch.setattr(schedules, "_CRONTABS", (str(spool),))
    reader = schedules.Schedules(home.owner, str(home.path), in_use=True)
    reader._name = "dev"
    assert [job.command for job in reader.jobs(())] == [f"rm {FILES}", "sync"]

    monkeypatch.setattr(schedules, "_AT_JOBS", (str(home / "at"),))
    reader = schedules.Schedules(home.owner, str(home.path), in_use=True)
    assert [(job.command, job.stop) for job in reader.jobs(())] == [(f"rm {FILES}", "atrm 31")]


@pytest.mark.parametrize("filler", ["(", "$(", "while :; do ", "a=", "rm ", "x.unlink(", "for a in ", "'"])
@pytest.mark.parametrize("program", ["bash", "python3"])
def test_a_hostile_command_line_is_read_to_an_end(program, filler):
    aimed = transcript_paths.pattern((Base("claude-code", ".claude"),))
    assert not cleaner_commands.is_cleaner(Process(1, (program, "-c", "sleep 1; " + filler * 20_000)), aimed)
