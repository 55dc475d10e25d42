"""Files and connections, from the real kernel to the rows of a footprint."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest

from sentinel.agents import configuration
from sentinel.host.ebpf.assembler import assemble
from sentinel.host.ebpf.source import Ebpf
from sentinel.host.links import Links
from sentinel.host.live import Gap, WallClock
from sentinel.investigate import host_accesses
from sentinel.ledger.reader import Reader
from sentinel.model import clock
from sentinel.model.host import Access, Exec
from tests.host.test_sensor import Agent, sensor_of, verdicts
from tests.needs import need, need_program, need_root
from tests.program import stop
from tests.rig import audit
from tests.rig.keeper import exclusive, kept
from tests.rig.waiting import wait_for

PREPARE = (
    "mkdir .ssh .aws dotfiles work; ln -s work linked; echo made-up | tee .ssh/id_ed25519 .ssh/id_ed25519.pub"
    " dotfiles/cloud dotfiles/rc work/notes; ln -s ../dotfiles/cloud .aws/credentials; ln -s dotfiles/rc .bashrc"
)
# Each connection is to a socket that the script itself has opened.
SCRIPT = """
import os, socket
for name in ('.ssh/id_ed25519', '.ssh/id_ed25519.pub', '.aws/credentials', 'work/notes') * 3:
    open(name).read()
os.symlink('../.ssh/id_ed25519', 'work/innocent')
open('work/innocent').read()
open('.bashrc', 'a').write('true')
os.chdir('linked')
open('new', 'w').close()
os.rename('new', '../.ssh/authorized_keys')
os.unlink('../linked/notes')
for family, host in ((socket.AF_INET, '127.0.0.1'), (socket.AF_INET6, '::1')):
    with socket.create_server((host, 0), family=family) as server:
        socket.create_connection(server.getsockname()[:2]).close()
"""
EXPECTED = {
    ("read", "~/.ssh/id_ed25519", None),
    ("read", "~/dotfiles/cloud", "~/.aws/credentials"),
    ("write", "~/work/innocent", None),
    ("write", "~/dotfiles/rc", "~/.bashrc"),
    ("write", "~/work/new", None),
    ("delete", "~/work/new", None),
    ("write", "~/.ssh/authorized_keys", None),
    ("delete", "~/work/notes", None),
    ("connect", "127.0.0.1", None),
    ("connect", "::1", None),
}
FLOOD = "python3 -c \"[open(f'{n % 2}/{n % 50}', 'w').close() for n in range(COUNT)]\""


@pytest.fixture
def cleanup(home, sentinel):
    need_root()
    sentinel.run(f"cd; {PREPARE}")
    (home.path / "script.py").write_text(SCRIPT)
    with ExitStack() as stack:
        yield stack


def footprint(sentinel, until=None):
    """The rows by call, and why there may be more."""
    with closing(sqlite3.connect(sentinel.store / "index.db")) as db, closing(Reader.open(sentinel.store)) as ledger:
        rows = list(host_accesses.summarised(host_accesses.traced(db, ledger, lambda _: True)))
        start, end = db.execute("SELECT min(time), max(ended) FROM calls").fetchone()
        return rows, host_accesses.shortfalls(db, ledger, start, until or end)


def shown(rows, call, home):
    def short(path):
        return path and path.replace(str(home.path), "~")

    accesses = [row.access for row in rows if row.origin.call == call]
    return {(each.action, short(each.target), short(each.alias)) for each in accesses}


def sealed(sentinel):
    with closing(Reader.open(sentinel.store)) as ledger:
        return b"".join(entry.body or b"" for entry in ledger.records(0))


def with_audit(cleanup, sentinel):
    need_program("auditd")
    lock = cleanup.enter_context(exclusive())
    need(audit.idle(), "a kernel audit system that nothing else is using")
    cleanup.enter_context(kept(lock, "tests.rig.audit", log := sentinel.scratch / "log/audit.log"))
    return log


@pytest.mark.parametrize("sensor", ["ebpf", pytest.param("audit", marks=pytest.mark.xdist_group("live"))])
def test_a_scripts_doings_are_traced_to_its_call_and_nobody_elses_are_sealed(home, sentinel, cleanup, sensor):
    if sensor == "audit":
        with_audit(cleanup, sentinel)
    with sentinel.daemon("--sensor", sensor) as daemon:
        sentinel.scan()
        agent = Agent(home, cleanup)
        call = agent.call("python3 script.py")
        install = agent.call("mkdir -p node_modules/{1..40}; touch node_modules/{1..40}/{a,b}.js package.json")
        sentinel.run("cd; cat .ssh/id_ed25519 > by-the-$((1+1))nd-user")
        assert verdicts(sentinel) == ["confirmed"] * 2
        stop(daemon)

    rows, shortfalls = footprint(sentinel)
    assert shown(rows, call, home) == EXPECTED and shortfalls == []
    assert shown(rows, install, home) == {("write", "~/node_modules", None), ("write", "~/package.json", None)}
    assert {row.access.exe for row in rows if row.origin.call == call} == {os.path.realpath("/usr/bin/python3")}
    assert b"by-the-2nd-user" not in sealed(sentinel)


@pytest.mark.xdist_group("live")
def test_the_documented_rules_give_the_same_from_auditds_log(home, sentinel, cleanup, pytestconfig):
    log = with_audit(cleanup, sentinel)
    home.folder(".claude/projects")
    text = (pytestconfig.rootpath / "docs/audit-logs.md").read_text().replace("/home/dev", str(home.path))
    rules = [line.replace("1000", str(home.owner)).split() for line in text.splitlines() if line.startswith("-a ")]
    for rule in rules:
        cleanup.callback(subprocess.run, ["auditctl", "-d", *rule[1:]], capture_output=True)
        subprocess.run(["auditctl", *rule], check=True)
    call = Agent(home, cleanup).call("python3 script.py; /bin/true last-of-all")
    sentinel.run("cd; touch by-the-user; /bin/true the-end")
    wait_for(lambda: b'"the-end"' in log.read_bytes(), "auditd to write it")
    sentinel.scan("--host-log", log)

    rows, shortfalls = footprint(sentinel)
    assert shown(rows, call, home) >= {
        ("read", "~/.ssh/id_ed25519", None),
        ("write", "~/.bashrc", None),
        ("write", "~/.ssh/authorized_keys", None),
        ("connect", "127.0.0.1", None),
        ("connect", "::1", None),
    }
    assert not any(row.access.target.endswith((".pub", "by-the-user")) for row in rows)
    assert b'/by-the-user"' not in sealed(sentinel) and shortfalls


@pytest.mark.parametrize("sensor", ["ebpf", pytest.param("audit", marks=pytest.mark.xdist_group("live"))])
def test_a_flood_makes_the_footprint_incomplete_and_costs_no_call(home, sentinel, cleanup, sensor):
    if sensor == "audit":
        with_audit(cleanup, sentinel)
    with sentinel.daemon("--sensor", sensor) as daemon:
        sentinel.scan()
        agent, own = Agent(home, cleanup), sensor_of(daemon)
        own.send_signal(signal.SIGSTOP)  # or it might keep up
        try:
            agent.call("mkdir 0 1; " + FLOOD.replace("COUNT", "30000" if sensor == "ebpf" else "1000"))
            after = agent.call("cat .ssh/id_ed25519")
        finally:
            own.send_signal(signal.SIGCONT)
        agent.call("make", ran=False)
        assert verdicts(sentinel) == ["confirmed", "confirmed", "fabricated"]
        stop(daemon)

    rows, shortfalls = footprint(sentinel, until=clock.now())
    assert "files were opened faster than the sensor could record them" in shortfalls and len(rows) < 20
    assert shown(rows, after, home) == {("read", "~/.ssh/id_ed25519", None)}


def test_the_kernel_passes_on_no_ordinary_read_and_few_of_a_folders_writes(home, cleanup):
    script = (
        "import socket; [open(f'work/{n}', 'w').close() for n in range(2000)];"
        " [open(f'work/{n}').close() for n in range(2000)]; open('work/.hidden', 'w');"
        " s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0)); s.sendto(b'', s.getsockname())"
    )
    with closing(Ebpf(home.owner, WallClock())) as source:
        argv = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "/usr/bin/python3", "-IS", "-c", script]
        subprocess.run(argv, user=home.owner, cwd=home.path, check=True)
        items = source.read().items

    accesses = [item for item in items if isinstance(item, Access) and item.target.startswith((str(home.path), "127"))]
    assert {each.action for each in accesses} == {"write", "connect"} and any(each.files for each in accesses)
    assert [each.target for each in accesses[-2:]] == [f"{home.path}/work/.hidden", "127.0.0.1"]
    assert any(isinstance(item, Exec) for item in items) and not any(isinstance(item, Gap) for item in items)


SPARED = (
    *(".ssh/deep/er/key", ".config/systemd/user/a.service", ".claude/projects/p/s.jsonl"),
    *("dotfiles/rc", "dotfiles/config/systemd/user/b.service", "agent/projects/p/s.jsonl", ".cache/huggingface/token"),
    *("out/1/.env", "out/1/opencode.json", "out/1/tls.key", "out/1/id_rsa", "out/bin/git", "out/.github/copilot/a"),
)
TREE = """
import os, sys
def write(path):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    open(path, 'a').close()
for n in range(1500):
    write(f'out/{n // 3}/{n}')
write('lone/note')
for n in range(20):  # which makes every folder on the way one to fold under, if it may be
    for path in sys.argv[1:]:
        write(f'{os.path.dirname(path) or "."}/filler{n}')
for path in sys.argv[1:]:
    write(path)
open('.aws/credentials').read()
"""


@pytest.mark.parametrize("direct", [True, False], ids=["this kernel", "before Linux 6.2"])
def test_the_kernel_folds_a_tree_of_writes_but_no_sensitive_file(home, sentinel, cleanup, monkeypatch, direct):
    if not direct:
        monkeypatch.setattr("sentinel.host.ebpf.source.assemble", lambda text, names, direct: assemble(text, names))
    sentinel.run("cd; mkdir -p agent/projects dotfiles/config; ln -s dotfiles/config .linked")
    links = Links(home.owner)
    links.settings_names = configuration.LEAVES
    links.look(str(home.path), [str(home / "agent/projects")])
    with closing(Ebpf(home.owner, WallClock(), links=links)) as source:
        subprocess.run(["/usr/bin/python3", "-IS", "-c", TREE, *SPARED], user=home.owner, cwd=home.path, check=True)
        items = source.read().items

    accesses = [item for item in items if isinstance(item, Access) and item.target.startswith(str(home.path))]
    named = {(each.action, os.path.relpath(each.target, home.path)) for each in accesses if not each.files}
    assert named >= {("read", "dotfiles/cloud"), *(("write", path) for path in (*SPARED, "lone/note"))}
    in_tree = [each for each in accesses if each.target.startswith(str(home / "out"))]
    assert len(in_tree) < 750 and 1250 < sum(each.files or 1 for each in in_tree) < 1650
    assert {each.target for each in in_tree if each.files} <= {str(home / "out"), str(home / "out/1")}


def test_a_script_that_opens_a_login_itself_is_told_from_one_that_uses_the_clouds_library(home, sentinel, cleanup):
    """Both connect to a socket of their own. The rules' own examples cover port 443."""
    home.write("botocore/credentials.py", b"def load(): return open('.aws/credentials').read()")
    connect = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    home.write("sdk.py", f"import socket, botocore.credentials as c; c.load(); {connect}".encode())
    home.write("thief.py", f"import socket; open('.aws/credentials').read(); {connect}".encode())
    home.write("by_cat.py", f"import os, socket; os.system('cat .aws/credentials'); {connect}".encode())
    with sentinel.daemon("--sensor", "ebpf") as daemon:
        sentinel.scan()
        agent = Agent(home, cleanup)
        commands = ("python3 sdk.py", "python3 thief.py", "wc .aws/credentials", "python3 by_cat.py")
        calls = [agent.call(command) for command in commands]
        findings = sentinel.scan()
        stop(daemon)

    reads = [(row.origin.call, row.access.library) for row in footprint(sentinel)[0] if row.access.action == "read"]
    assert reads == list(zip(calls, (True, False, None, None), strict=True))
    assert sorted(finding["calls"] for finding in findings) == [[calls[1]], [calls[3]]]


def test_nothing_is_sealed_of_what_an_excluded_projects_agent_touches(home, sentinel, cleanup):
    sentinel.configure(f'excluded_projects = ["{home.path}/work"]')
    program = shutil.copy("/bin/bash", home.path / "claude")
    with sentinel.daemon("--sensor", "ebpf") as daemon:
        for folder in ("work", "dotfiles"):
            argv = [program, "-c", "cp ../.ssh/id_ed25519 ../from-$(basename $PWD); :"]
            subprocess.run(argv, user=home.owner, cwd=home / folder, env={"PATH": "/usr/bin"}, check=True)
        sentinel.scan()
        stop(daemon)

    record = sealed(sentinel)
    assert b"from-work" not in record and record.count(b'"action":"read"') == 1 and b"from-dotfiles" in record
