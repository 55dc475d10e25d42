"""A real daemon, and processes that report to it honestly or not."""

import json
import os
import shlex
import signal
import socket
import ssl
import subprocess
import sys
import threading

from sentinel.model.witness import CUT, Listening, Lost, Refused
from sentinel.witness.intake import MOST_BYTES
from sentinel.witness.lookup import Lookup, serve
from tests.program import stop
from tests.rig.waiting import wait_for


def test_only_a_sessions_own_agent_witnesses_it(sentinel, home, witnesses):
    w = witnesses
    with sentinel.daemon() as daemon:
        claude, codex = w.start("claude"), w.start("codex")
        assert claude(w.hook("one", "real")) == ""
        for missing in ("client.py", "/usr/bin/perl"):  # each client is enough
            claude(w.hook("one", f"without {missing}").replace(missing, "missing", 1))
        assert codex(w.export("two", "exported")) == 200
        codex(f"hook({w.codex!r}, {{'session_id': 'three', 'text': 'piped'}}, piped=True)")
        forged = shlex.quote(json.dumps({"session_id": "one", "text": "forged"}))
        w.programs["copy"] = w.install("elsewhere", "claude")
        for command in (
            f"echo {forged} | ({w.claude})",
            f"exec {w.claude}",
            "exec " + w.once("python", w.hook("one", "forged")),
            "exec " + w.once("claude", w.hook("one", "forged")),
            w.once("copy", w.hook("one", "forged")),
            w.once("python", w.export("two", "forged")),
            w.once("copy", w.hook("four", "copied")),
            w.once("claude", w.hook("five", "nested")),
            w.once("codex", w.hook("one", "another agent's")),
        ):
            claude(f"shell({command!r})")
        codex(f"shell({w.once('codex', w.export('two', 'forged'))!r})")
        codex(f"shell({f'echo {forged} | {w.codex}'!r})")
        claude(f"plugin({str(w.address.socket)!r}, 'claude-code', {{'session_id': 'one', 'text': 'forged'}})")
        w.start("claude")(w.hook("one", "rival"))
        for path in (w.address.socket, *w.address.socket.parents[:4]):
            path.chmod(0o777)
        stranger = w.start("claude", user=home.owner + 30_000)
        stranger(w.hook("six", "forged"))
        assert w.start("codex", user=home.owner + 30_000)(w.export("six", "forged")) is None
        assert stop(daemon) == 0
    counted = {"real": True, "exported": True, "nested": True, "piped": False, "copied": False, "rival": False}
    counted |= {"without client.py": True, "without /usr/bin/perl": True}
    assert w.texts() == counted
    assert w.records()[0].sender.pid == claude.process.pid
    assert [each.payload for each in w.records() if each.channel == "otlp"] == [
        {"event.name": "codex.tool_result", "output": "exported"},
        {"event.name": "codex.user_prompt"},
    ]
    assert sum(each.count for each in w.records(Refused)) == 12
    assert w.records(Lost) == []
    assert [set(each.channels) for each in w.records(Listening)] == [{"hook", "plugin", "otlp"}, set()]

    with sentinel.daemon() as daemon:  # it remembers whose session that is
        claude(f"shell({w.once('claude', w.hook('one', 'forged'))!r})")
        claude(w.hook("one", "goodbye", hook_event_name="SessionEnd"))
        w.start("claude")(w.hook("one", "resumed"))
        assert stop(daemon) == 0
    assert w.texts() == counted | {"goodbye": True, "resumed": True}
    assert len({each.sender for each in w.records() if each.sender.pid == claude.process.pid}) == 1


def test_what_is_past_a_limit_is_cut_or_said_to_be_lost(sentinel, witnesses):
    w = witnesses
    with sentinel.daemon() as daemon:
        claude = w.start("claude")
        claude(f"hook({w.claude!r}, {{'session_id': 'one', 'text': 'first' + 'x' * 3_000_000 + 'last'}})")
        claude(f"hook({w.claude!r}, b'x' * {MOST_BYTES + 1})")
        claude(f'hook({w.claude!r}, b\'{{"session_id": "one", "te\')')
        claude(w.hook("one", "half \ud83d"))
        # A flood takes nothing from the real reports that come in the midst of it.
        flood = w.once("python", f"knock({str(w.address.socket)!r}, 1500)")
        claude(f"shell({flood + ' >/dev/null &'!r})")
        claude(w.hook("one", "amid"))
        w.wait_for("amid")
        w.address.socket.unlink()
        sentinel.scan()
        claude(w.hook("one", "after"))
        assert stop(daemon) == 0
    large, *others = w.records()
    assert large.cut and large.payload["text"].replace("x", "") == f"first{CUT}last"
    assert [each.payload["text"] for each in others] == ["half \ufffd", "amid", "after"]
    lost = {each.why: each.sender and each.sender.pid for each in w.records(Lost) if each.why != "flood"}
    assert lost == {"size": claude.process.pid, "garbled": claude.process.pid, "cut off": None}


def test_a_hook_succeeds_whatever_became_of_sentinel_and_says_so_once(sentinel, witnesses):
    w = witnesses
    claude = w.start("claude")
    assert "not running" in json.loads(claude(w.hook("one", "down")))["systemMessage"]
    assert claude(w.hook("one", "down")) == ""
    with sentinel.daemon() as daemon:
        w.set_patience(1)
        os.kill(daemon.pid, signal.SIGSTOP)
        os.waitpid(daemon.pid, os.WUNTRACED)
        assert "did not answer" in json.loads(claude(w.hook("two", "hung")))["systemMessage"]
        w.set_patience(3600)  # it does not wait in vain twice
        assert claude(w.hook("two", "brief")) == ""
        (sentinel.home.path / ".cache/sentinel/unanswered").unlink()
        unawaited = w.address.hook_command("claude-code", awaited=False)
        released = f"exec 3<&0 >/dev/null 2>&1; /usr/bin/perl -T {w.address.perl_client} claude-code <&3 &"
        for text, command in (("unawaited", unawaited), ("in the background", released)):
            assert claude(f"hook({command!r}, {{'session_id': 'two', 'text': {text!r}}})") == ""
        os.kill(daemon.pid, signal.SIGCONT)
        claude(f"hook({unawaited!r}, {{'session_id': 'two', 'text': 'large', 'more': 'x' * 900_000}})")
        for text in ("hung", "brief", "unawaited", "in the background", "large"):
            w.wait_for(text)
        sentinel.scan()
        assert w.records(Refused) == w.records(Lost) == []  # no input was handed over twice
    wait_for(lambda: daemon.poll() is not None, "the daemon to be killed")
    assert "not running" in claude(w.hook("three", "killed"))
    w.address.client.unlink()
    w.address.perl_client.unlink()
    assert claude(w.hook("four", "removed")) == ""


def test_a_piped_report_whose_client_gave_up_is_lost_and_not_refused(sentinel, witnesses):
    """A refusal leaves no gap, so the honest call would be taken for a forged one."""
    w = witnesses
    with sentinel.daemon() as daemon:
        codex, report = w.start("codex"), f"hook({w.codex!r}, {{'session_id': 'one', 'text': 'piped'}}, piped=True)"
        codex(report)
        w.set_patience(0.05)
        os.kill(daemon.pid, signal.SIGSTOP)
        os.waitpid(daemon.pid, os.WUNTRACED)
        codex(report)
        os.kill(daemon.pid, signal.SIGCONT)
        (lost,) = wait_for(lambda: w.records(Lost), "the loss to be sealed")
        assert stop(daemon) == 0
    assert (lost.why, lost.sender, w.records(Refused)) == ("late", w.records()[0].sender, [])


def test_whoever_takes_the_port_is_sent_nothing(sentinel, witnesses, tmp_path):
    w, heard = witnesses, []
    own = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=127.0.0.1", "-keyout", "-"]
    (tmp_path / "own.pem").write_bytes(subprocess.run(own, capture_output=True, check=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem")

    def listen(server):
        try:
            with server.accept()[0] as plain, context.wrap_socket(plain, server_side=True) as secured:
                heard.append(secured.recv(1000))
        except OSError:
            heard.append(b"")

    with socket.create_server(("127.0.0.1", w.address.port)) as server, sentinel.daemon():
        (thread := threading.Thread(target=listen, args=[server])).start()
        assert w.start("codex")(w.export("one", "output")) is None
        thread.join()
        assert heard == [b""]
        assert any(f"cannot be received on port {w.address.port}" in note for note in sentinel.notes())


def test_inherited_sockets_keep_what_came_before_the_start(sentinel, witnesses):
    w = witnesses
    with socket.socket(socket.AF_UNIX) as hooks, socket.create_server(("127.0.0.1", w.address.port)) as port:
        hooks.bind(str(w.address.socket))
        hooks.listen()
        w.address.socket.chmod(0o666)
        w.set_patience(1)
        w.start("claude")(w.hook("one", "early"))
        script = f'LISTEN_PID=$$ LISTEN_FDS=2 exec "$@" 100<&{port.fileno()} 4<&{hooks.fileno()} 3<&100'
        command = ["bash", "-c", script, "-", *sentinel.command("run", "--home", sentinel.home.path)]
        with subprocess.Popen(command, env=sentinel.env, pass_fds=[hooks.fileno(), port.fileno()]) as daemon:
            try:
                assert w.start("codex")(w.export("two", "exported")) == 200
                w.wait_for("exported")
                w.wait_for("early")
            finally:
                assert stop(daemon) == 0


def test_the_lookup_service_answers_only_about_the_watched_user(tmp_path):
    listener = socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX)
    threading.Thread(target=serve, args=(listener, os.getuid()), daemon=True).start()
    lookup = Lookup(-1, tmp_path / "s")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        port, peer = server.getsockname()[1], client.getsockname()[1]
        assert lookup.holders(port, [peer, 1]) == {peer: [os.getpid()]}
        assert Lookup(os.getuid() + 1).holders(port, [peer]) == {}
    assert lookup.program(os.getpid()) == (os.path.realpath(sys.executable), os.getcwd())
    assert Lookup(os.getuid() + 1).program(os.getpid()) == ("", "")


def test_an_agent_that_the_daemon_may_not_look_into_is_doubted_and_not_refused(sentinel, home, witnesses):
    w = witnesses
    sentinel.launcher = ["setpriv", "--bounding-set=-sys_ptrace"]  # as for a daemon in another group
    with sentinel.daemon() as daemon:
        w.start("claude")(w.hook("one", "hooked"))
        assert w.start("codex")(w.export("two", "exported")) == 200
        assert stop(daemon) == 0
    assert w.texts() == {"hooked": False, "exported": False}
    assert w.records(Refused) == []
