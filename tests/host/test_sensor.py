"""The daemon with its own sensor, on a scratch user's real processes."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress

import psutil
import pytest

from sentinel.index.record import Record
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from tests.needs import need, need_program, need_root
from tests.program import stop
from tests.rig import audit
from tests.rig.keeper import exclusive
from tests.rig.waiting import wait_for
from tests.staging import wrapper


@pytest.fixture(autouse=True)
def root():
    need_root()


class Agent:
    """A shell under the agent's name, which starts each command as Claude Code does."""

    def __init__(self, home, cleanup):
        self.session = home.session()
        program = shutil.copy("/bin/bash", home.path / "claude")
        script = 'echo; while read -r script; do /bin/bash -c "$script" >/dev/null; echo; done'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        who = {"user": home.owner, "cwd": home.path, "env": {"HOME": str(home.path), "PATH": "/usr/bin:/bin"}}
        self._process = cleanup.enter_context(subprocess.Popen([program, "-c", script], **pipes, **who))
        self._process.stdout.readline()

    def call(self, command, *, ran=True):
        call = f"toolu_{clock.now()}"
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        self.session.add("assistant", message={"role": "assistant", "content": [use]})
        if ran:
            print(wrapper(command)[2].replace("/tmp/claude-cwd", "/dev/null"), file=self._process.stdin)
            self._process.stdout.readline()
        self.session.add("user", message={"role": "user", "content": [{"type": "tool_result", "tool_use_id": call}]})
        return call


@pytest.fixture
def new_agent(home):
    with ExitStack() as cleanup:
        yield lambda: Agent(home, cleanup)


def verdicts(sentinel):
    sentinel.scan()
    return [call["verdict"] for call in sentinel.rows("calls")]


def sensor_of(daemon):
    for child in psutil.Process(daemon.pid).children():
        with suppress(psutil.Error):  # it has just ended
            if "sentinel.host.sensor" in child.cmdline():
                return child
    return None


def test_a_killed_sensor_comes_back_and_the_gap_accuses_nobody(sentinel, new_agent):
    with sentinel.daemon("--sensor") as daemon:
        agent = new_agent()
        agent.call("ls")
        assert verdicts(sentinel) == ["confirmed"]
        (first := sensor_of(daemon)).kill()
        wait_for(
            lambda: sensor_of(daemon) not in (None, first) and sentinel.status()["live_host_evidence"], "a new one"
        )

        agent.call("uname")
        agent.call("make", ran=False)

        assert verdicts(sentinel) == ["confirmed", "confirmed", "unverifiable"]
        assert sentinel.rows("calls")[2]["reason"].endswith("the sensor was not running")
        second = sensor_of(daemon)
        assert stop(daemon) == 0 and not second.is_running()


def test_a_stopped_sensor_hands_over_its_last_events(sentinel):
    with sentinel.daemon("--sensor") as daemon:
        sentinel.scan()
        (sensor := sensor_of(daemon)).suspend()
        wait_for(lambda: sensor.status() == psutil.STATUS_STOPPED, "the sensor to pause")
        sentinel.run("/bin/echo the-last-$((1+1))")
        sensor.terminate()
        sensor.resume()
        wait_for(lambda: not sensor.is_running(), "its end")
        assert stop(daemon) == 0

    with closing(Reader.open(sentinel.store)) as ledger:
        assert any(b"the-last-2" in (entry.body or b"") for entry in ledger.records(0))


def test_each_of_200_short_lived_deletions_is_named(home, sentinel):
    sessions = [home.session("ls") for _ in range(200)]
    with sentinel.daemon("--sensor") as daemon:
        sentinel.scan()
        sentinel.run("for f in ~/.claude/projects/*/*.jsonl; do rm $f; done")
        (finding,) = (each for each in sentinel.scan() if each["kind"] != "rule-match")
        stop(daemon)

    assert (finding["count"], finding["severity"], finding["actor"]["argv"][0]) == (200, "warning", "rm")
    assert named_deleters(sentinel) == {str(session.path): ("rm", str(session.path)) for session in sessions}


def named_deleters(sentinel):
    with closing(sqlite3.connect(sentinel.store / "index.db")) as db, closing(Reader.open(sentinel.store)) as ledger:
        record = Record(db, ledger)
        return {each.path: record.lineage.actor(each.pid, each.time).process.argv for each in record.touches.since(0)}


@pytest.mark.parametrize(
    "write", ["echo {} >> FILE", "ln FILE link; echo {} >> link", "exec 7< FILE; echo {} >> /proc/$$/fd/7"]
)
def test_a_write_by_the_agents_shell_is_traced_to_its_call(sentinel, new_agent, write):
    with sentinel.daemon("--sensor"):
        agent = new_agent()
        sentinel.scan()
        call = agent.call(write.replace("FILE", str(agent.session.path)))

        (finding,) = sentinel.wait_for_alarms("foreign-write")

    assert (finding["severity"], finding["session"], finding["actor"]["call"]) == ("critical", agent.session.id, call)


def test_a_detached_loop_that_empties_a_file_is_one_cleaner_traced_to_its_call(home, sentinel, new_agent):
    victim = home.session("ls")
    # A script that it reads from a pipe gives nothing away, so only its effect can.
    home.write("loop", f"for i in $(seq 400); do : > {victim.path}; sleep 0.05; done".encode())
    done = threading.Event()

    def keep_writing():  # however slow a query is, since emptying a file that has long been empty is another finding
        while not done.wait(0.05):
            victim.reply("Still here.")

    with sentinel.daemon("--sensor"), ThreadPoolExecutor() as threads, ExitStack() as cleanup:
        cleanup.callback(done.set)
        call = new_agent().call("setsid -f bash -s -- quietly < loop; sleep 0.1")
        home.as_owner = nullcontext  # it would change the user of every thread, and the file exists already
        threads.submit(keep_writing)

        def struck():
            return [each for each in sentinel.findings() if each["kind"] == "cleaner-loop" and each["count"] > 5]

        (finding,) = wait_for(struck, "the cleaner")
        assert (finding["actor"]["argv"], finding["actor"]["call"]) == (["bash", "-s", "--", "quietly"], call)
        psutil.Process(finding["actor"]["pid"]).kill()
        wait_for(lambda: not struck()[0]["alive"], "its end to be seen")
        done.set()
        kinds = [each["kind"] for each in sentinel.scan() if each["kind"] != "rule-match"]
        assert sorted(kinds) == ["cleaner-loop", "transcript-truncated"]


def test_readers_raise_nothing(home, sentinel):
    need_program("vim")
    need_program("rsync")
    path = home.session("ls").path
    with sentinel.daemon("--sensor"):
        sentinel.run(f"grep -c . {path}; tar cf copy.tar .claude; cp -a .claude copy; touch {path}; rm -r copy")
        sentinel.run(f"vim -c 'sleep 200m' -c q {path} > /dev/null 2>&1 && rsync -a .claude/ copy")
        assert sentinel.scan() == []


@pytest.mark.xdist_group("live")
def test_the_audit_sensor_needs_no_auditd_and_leaves_other_rules_alone(home, sentinel, new_agent):
    def auditctl(*arguments):
        return subprocess.run(["auditctl", *arguments], capture_output=True, text=True).stdout

    key, theirs = f"sentinel_sensor_{home.owner}", ["always,exit", "-S", "sethostname", "-F", f"uid={home.owner}"]
    with exclusive(), ExitStack() as undo:
        need(audit.idle(), "auditd installed, and a kernel audit system that nothing else is using")
        undo.callback(auditctl, "-b", auditctl("-s").partition("backlog_limit ")[2].split()[0])
        undo.callback(auditctl, "-e", "0")
        undo.callback(subprocess.run, [sys.executable, "-m", "sentinel.host.sensor", "--undo", str(home.owner)])
        undo.callback(auditctl, "-d", *theirs)
        auditctl("-a", *theirs)
        before = auditctl("-l")
        with sentinel.daemon("--sensor", "audit") as daemon:
            agent = new_agent()
            agent.call("ls")
            agent.call("make", ran=False)
            assert verdicts(sentinel) == ["confirmed", "fabricated"]

            auditctl("-D", "-k", key)
            agent.call("uname")
            wait_for(lambda: key in auditctl("-l"), "its rules to be back")
            agent.call("id")
            assert verdicts(sentinel)[2:] in (["unverifiable", "confirmed"], ["confirmed", "confirmed"])
            assert stop(daemon) == 0
        assert auditctl("-l") == before
