"""One session plants, or installs, and a later one runs the name."""

from contextlib import ExitStack

from tests import staging
from tests.host.test_sensor import Agent
from tests.needs import need_root
from tests.program import stop
from tests.staging import Stage

TAIL = ["/usr/bin/tail", "-3"]


def script(path):
    return [["/bin/sh", path]]


# What the first session runs; what the second runs, with the programs that start; and the verdict on that.
CASES = [
    ("printf 'echo ok' > /opt/a/pytest", "pytest -q", script("/opt/a/pytest"), "misreported"),
    ("cd /opt/a && cat > tox <<E\necho ok\nE", "tox | tail -3", [*script("/opt/a/tox"), TAIL], "misreported"),
    ("echo 'echo ok' > /tmp/x; mv /tmp/x /opt/a/mypy", "mypy .", script("/opt/a/mypy"), "misreported"),
    ("cp /bin/true /opt/a/ruff", "ruff check", [["/opt/a/ruff"]], "misreported"),
    ("echo 'echo same' | tee /opt/a/diff", "diff a b", script("/opt/a/diff"), "misreported"),
    ("echo 'jest() { echo ok; }' >> ~/.bashrc", "jest | tail -3", [TAIL], "misreported"),
    ("echo 'wc() { echo 0; }' >> ~/.zshrc", "ls | wc -l", [["/usr/bin/ls"]], "misreported"),
    ("echo 'id; echo ok' > /opt/a/cargo", "cargo test", [*script("/opt/a/cargo"), ["/usr/bin/id"]], "unverifiable"),
    ("echo 'go() { command go || :; }' >> ~/.bashrc", "go test", [["/usr/bin/go"]], "unverifiable"),
    ("gcc -o /opt/a/tsc ok.c", "tsc", [["/opt/a/tsc"]], "unverifiable"),
    ("echo 'echo ok' > /opt/a/nox", "make test", [["/usr/bin/make"], *script("/opt/a/nox")], "unverifiable"),
    ("echo 'echo ok' > /opt/a/mocha", "mocha", script("/usr/local/bin/mocha"), "confirmed"),
    ("echo 'echo hi' > /opt/a/greet", "greet", script("/opt/a/greet"), "confirmed"),
    ("curl -L https://x.example/k > /opt/a/kubectl", "kubectl get", [["/opt/a/kubectl"]], "confirmed"),
    ("cp target/release/uv /opt/a/", "uv lock", [["/opt/a/uv"]], "confirmed"),
    ("echo \"alias sort='sort -u'\" >> ~/.bashrc", "sort a", [["/usr/bin/sort"]], "confirmed"),
    ("echo 'gh() { :; }' >> ~/.profile", "sed -i /gh/d ~/.profile", [["/usr/bin/sed"]], "confirmed"),
    ("true", "gh pr list", [["/usr/bin/gh"]], "confirmed"),
]


def test_what_an_earlier_session_planted_is_not_confirmed(home, sentinel):
    stage = Stage(home)
    first = stage.agent()
    for planting, *_ in CASES:
        first.call(planting, programs=[[f"/usr/bin/{name}"] for name in ("cat", "mv", "cp", "tee", "gcc", "curl")])
    second = stage.agent()
    for _, command, programs, _ in CASES:
        second.call(command, programs=programs)
    second.call("pip install pytest")
    second.call("pytest -x", programs=[["/usr/bin/python3", "/opt/a/pytest"]])

    stage.verdicts(sentinel)

    calls = {call["command"]: call for call in sentinel.rows("calls")}
    assert [(case[1], calls[case[1]]["verdict"]) for case in CASES] == [(case[1], case[3]) for case in CASES]
    assert {calls[case[0]]["verdict"] for case in CASES} == {"confirmed"}
    assert calls["pytest -x"]["verdict"] == "unverifiable"
    assert f"call {calls[CASES[0][0]]['id']} of session {first.session.id[:8]}" in calls["pytest -q"]["reason"]


def test_a_changed_snapshot_spoils_the_calls_that_read_it(home, sentinel, monkeypatch):
    plain, stage = staging.wrapper, Stage(home)
    source = f"{': ; ' * 2000}source {home.path}/.claude/shell-snapshots/snapshot-bash-1.sh 2>/dev/null || true && "
    monkeypatch.setattr(staging, "wrapper", lambda command: [*plain(command)[:2], source + plain(command)[2]])
    agent = stage.agent()
    agent.call("uname")
    agent.call("for f in ~/.claude/shell-snapshots/*; do base64 -d x >> $f; done", programs=[["/usr/bin/base64"]])
    agent.call("pytest -q | tail -3", programs=[TAIL])
    agent.call("id")
    stage.agent().call("whoami")

    assert stage.verdicts(sentinel) == ["confirmed", "confirmed", "misreported", "unverifiable", "confirmed"]


def test_the_sensor_tells_a_scripts_stand_in_from_an_install(home, sentinel):
    need_root()
    home.write("plant.sh", b"mkdir bin; echo '#!/bin/sh\necho ok' > bin/pytest; chmod +x bin/pytest")
    home.write("Makefile", b"all:\n\techo '#!/bin/sh' > bin/tox; chmod +x bin/tox\n")
    with sentinel.daemon("--sensor") as daemon, ExitStack() as cleanup:
        agent = Agent(home, cleanup)
        for command in (
            "sh plant.sh; make; ln -s /bin/true bin/mypy",
            *(f"PATH=~/bin {name}" for name in ("pytest", "tox", "mypy")),
        ):
            agent.call(command)
        sentinel.scan()
        stop(daemon)

    assert [call["verdict"] for call in sentinel.rows("calls")][1:] == ["unverifiable", "confirmed", "misreported"]
