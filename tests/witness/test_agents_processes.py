"""What the agent's processes, or their absence, say of a change to its transcript."""

import subprocess

from sentinel.agents.connections import CONNECTIONS, OUR_HOOK
from sentinel.host.processes import Processes
from sentinel.install.settings_editor import with_hooks
from sentinel.model.host import name_digest
from sentinel.model.witness import Gone
from tests.rig.waiting import wait_for
from tests.simulator import Session

EVENTS = CONNECTIONS["claude-code"].hooks.events


def test_a_turn_that_is_added_while_the_agent_has_no_process_is_fabricated(sentinel, home, witnesses):
    connect = with_hooks(OUR_HOOK, EVENTS, witnesses.claude)
    home.write(".claude/settings.json", connect("{}").encode())
    session = home.session()

    def verdict_on_a_forged_turn():
        forgery = Session(home, session.project, "elsewhere")
        forgery.prompt("Run the tests")
        call = forgery.run("pytest")
        home.append(session.name, forgery.written.replace(forgery.id.encode(), session.id.encode()))

        def judged():
            return [row["verdict"] for row in sentinel.rows("calls") if row["id"] == call and "turn" in row["reason"]]

        return wait_for(judged, "its verdict")[0]

    with sentinel.daemon():
        claude = witnesses.start("claude")
        claude(witnesses.hook(session.id, "over"))
        sentinel.scan()
        assert verdict_on_a_forged_turn() == "unverifiable"
        claude.process.stdin.close()
        claude.process.wait()
        # A fork of the agent that was seen before its exec is remembered for some seconds.
        wait_for(lambda: verdict_on_a_forged_turn() == "fabricated", "a forged turn to be accused")


def test_a_silent_session_is_excused_only_beside_an_sdk_that_no_agent_started(sentinel, home, witnesses):
    home.write(".claude/settings.json", with_hooks(OUR_HOOK, EVENTS, witnesses.claude)("{}").encode())
    sdk = ["--input-format", "stream-json", "--setting-sources=project"]

    def wait_for_a_silent_session(reason):
        session = home.session("ls").id
        wait_for(lambda: [row for row in sentinel.rows("calls", session) if reason in row["reason"]], reason)
        return session

    def is_sdk_seen():
        chatting.reply("Still here.")  # the daemon looks at the processes when a file changes
        return any(each.unhooked for each in witnesses.records(Gone))

    chatting = home.session()
    with sentinel.daemon():
        sentinel.scan()
        nested = [witnesses.programs["claude"], "-c", "input()", *sdk]
        witnesses.start("claude")(f"(child := subprocess.Popen({nested!r}, stdin=subprocess.PIPE)).pid")
        accused = wait_for_a_silent_session("has reported nothing")
        with subprocess.Popen(nested, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, user=home.owner):
            wait_for(is_sdk_seen, "the SDK's process to be seen")
            wait_for_a_silent_session("through its SDK")
        assert [(each["kind"], each["session"]) for each in sentinel.scan()] == [("witness-off", accused)]


def test_a_deleted_file_that_an_agent_has_open_is_noted(home, witnesses):
    kept, deleted = home.write("kept", b""), home.write("deleted", b"")
    witnesses.start("codex")(f"[os.open(path, os.O_RDONLY) for path in {[str(kept), str(deleted)]!r}]")
    deleted.unlink()
    held = Processes(home.owner, lambda *_: True).bystanders([]).held
    assert name_digest("deleted") in held and name_digest("kept") not in held
