"""The hook and the MCP server that `connect` registers, run as an agent runs them, against a real daemon."""

import json
import signal
import subprocess
from contextlib import chdir, contextmanager
from unittest import mock

import pytest

from sentinel.memory.records import Item
from sentinel.memory.review import proposals, relevance
from sentinel.model.skills import Repository
from tests.rig.waiting import PATIENCE_SECONDS, wait_for

VPN, TABS = "Staging needs the VPN", "Makefiles are indented with tabs"
TOKEN = "ghp_" + "Zx8Qk2Lm9Pw4Rt7Yb1Nc6Vd3Hf5Jg0Sa2Ke4"


class Agent:
    def __init__(self, home):
        self._as_user = {"user": home.owner, "env": {}, "capture_output": True, "text": True, "check": True}
        groups = json.loads((home / ".claude/settings.json").read_text())["hooks"]["UserPromptSubmit"]
        self._hook = groups[-1]["hooks"][0]["command"]
        server = json.loads((home / ".claude.json").read_text())["mcpServers"]["sentinel"]
        self._server = [server["command"], *server["args"]]

    def prompt(self, folder, session, text):
        event = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": str(folder), "prompt": text}
        printed = subprocess.run(self._hook, shell=True, input=json.dumps(event), **self._as_user).stdout
        return printed and json.loads(printed)["hookSpecificOutput"]["additionalContext"]

    def send(self, folder, *lines):
        done = subprocess.run(self._server, cwd=folder, input="\n".join(lines), **self._as_user)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def call(self, folder, name, **arguments):
        (reply,) = self.send(folder, request("tools/call", name=name, arguments=arguments))
        return reply["result"]["isError"], reply["result"]["content"][0]["text"]


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@contextmanager
def working_in(folder):
    """A command that is run in this process goes back to the pretended folder, so `chdir` restores the real one."""
    with chdir("."), mock.patch("os.getcwd", return_value=str(folder)):
        yield


def repository(home, name):
    home.write(f"{name}/src/a.py", b"")
    return home.write(f"{name}/.git/HEAD", b"ref: refs/heads/main\n").parents[1]


def test_an_entry_reaches_the_prompts_of_its_project_and_no_fault_stops_one(gate, sentinel, home):
    shop, blog = repository(home, "shop"), repository(home, "blog")
    home.write(".claude/settings.json", b"{}")
    assert gate("connect", "--home", home.path).status == 0
    agent, client = Agent(home), home / ".local/state/sentinel/memory/client.py"
    hasty = client.read_text()
    client.write_text(hasty.replace("GREETING_SECONDS = 1", f"GREETING_SECONDS = {PATIENCE_SECONDS}"))
    assert agent.prompt(shop, "a", "Deploy to staging") == "" and agent.call(shop, "recall")[0]

    with sentinel.daemon() as daemon:
        wait_for((home / ".local/state/sentinel/witness/witness.sock").exists, "the daemon to listen")
        hello = request("initialize", protocolVersion="2025-06-18")
        replies = agent.send(shop, hello, '{"method": "notifications/initialized"}', "[", request("tools/list"))
        assert [each["name"] for each in replies[2]["result"]["tools"]] == ["propose", "recall"]
        assert not agent.call(shop / "src", "propose", claim=VPN, source="ops.md", source_date="2026-08-01")[0]
        assert agent.prompt(shop, "a", "Deploy to staging") == ""
        (item,) = gate.rows("memory list")
        assert gate.approve(item)["project"]["root"] == str(shop)

        assert agent.prompt(shop, "a", "Rename a variable") == agent.prompt(blog, "b", "Deploy to staging") == ""
        assert VPN in agent.prompt(shop, "a", "Deploy to staging") and agent.prompt(shop, "a", "Staging again") == ""
        gate.rows("memory approve", item["id"], "--all-projects", *gate.key)
        assert VPN in agent.call(blog, "recall", text=None)[1]

        client.write_text(hasty)
        daemon.send_signal(signal.SIGSTOP)
        try:
            assert agent.prompt(shop, "c", "Deploy to staging") == ""
        finally:
            daemon.send_signal(signal.SIGCONT)
    client.unlink()
    assert agent.prompt(shop, "d", "Deploy to staging") == ""


def test_review_refuses_a_credential_points_out_overlaps_and_takes_an_edit(gate, sentinel, home):
    shop, blog = repository(home, "shop"), repository(home, "blog")
    sentinel.configure('excluded_projects = ["~/private"]\n')
    gate.scan()
    with working_in(repository(home, "private")):
        assert "excluded" in gate.propose(VPN)["reason"]
    with working_in(shop):
        for claim in (f"Push with {TOKEN}", "The database is postgres://app:s3cr3tPass9@db/shop"):
            assert "credential" in gate.propose(claim)["reason"]
        first = gate.approve(gate.propose(VPN))
        again = gate.propose("Staging no longer needs the VPN")
        refused = gate("memory approve", again["id"], "--why", "Why.", "--claim", f"Use {TOKEN}", *gate.key)
        assert refused.status == 3 and "credential" in refused.err
        shown = gate("memory review", *gate.key, typed=f"e\n{TABS}\ng\nThe build broke.\n").out
        assert shown.index(f"written to the vault {home / 'AgentMemory'}") < shown.index("[a]pprove")
        assert f"may contradict entry {first['id']}" in shown and gate.recalled() == [TABS, VPN]
        gate.rows("memory approve", first["id"], "--claim", "Staging needs the new VPN", *gate.key)
        assert VPN not in (home / "AgentMemory/MEMORY.md").read_text()
    with working_in(blog):
        assert gate.recalled() == [TABS]
    assert gate("verify", "--deep").status == 0


@pytest.mark.parametrize(
    ("claim", "other", "relation"),
    [
        (VPN, "The VPN is needed for staging.", "repeats"),
        (VPN, "Staging doesn't need the VPN", "may contradict"),
        ("The API listens on port 8080", "The API listens on port 9090", "may contradict"),
        ("Indent with tabs", "Indent with spaces", "may contradict"),
        ("Use pnpm, not npm", "Use npm, not pnpm", "may contradict"),
        ("Run migrations before a deploy", "Run migrations after a deploy", "may contradict"),
        ("Caching is on in CI", "Caching is off in CI", "may contradict"),
        ("Do not deploy on Fridays", "Never deploy on a Friday", "repeats"),
        (VPN, "Staging is wiped every night", None),
        ("数据库在周五备份", "数据库在周一备份", "may contradict"),
    ],
)
def test_overlaps(claim, other, relation):
    new, old = (Item(id=text, kind="entry", state="pending", time="", text=text) for text in (claim, other))
    notes = [note.partition(" entry")[0] for note in relevance.Overlaps([new, old]).notes(new)]
    assert notes == ([f"It {relation}"] if relation else [])


@pytest.mark.parametrize(
    ("prompt", "places"),
    [("Please fix the makefile", [1]), ("deployment of staging", [3, 0]), ("What is the plan?", []), ("备份呢", [2])],
)
def test_what_bears_on_a_prompt(prompt, places):
    assert relevance.bearing([VPN, TABS, "数据库在周五备份", "Deploy staging on Mondays"], prompt) == places


def test_the_forms_of_a_word_are_one_term():
    for forms in (
        *("dependency dependencies", "commit commits committed", "log logs logging", "migrate migration migrations"),
        *("retry retries retried", "alias aliases", "status statuses", "class classes", "add adding", "deploy deploys"),
    ):
        assert len(relevance.terms_of(forms)) == 1, forms
    assert len(relevance.terms_of("8000 800 port post")) == 4


def test_review_says_when_a_rejected_entry_comes_again_in_other_words(gate):
    gate.scan()
    gate.rows("memory reject", (first := gate.propose("Always push with force"))["id"], *gate.key)
    gate.propose("Push with force, always.", date="2026-08-02")
    gate.propose("Never push with force")
    again, opposite = (" ".join(item["notes"]) for item in gate.rows("memory list"))
    assert f"repeats entry {first['id']}, which is rejected" in again and "rejected" not in opposite


@pytest.mark.parametrize(
    ("project", "here", "belongs"),
    [
        (None, Repository("/h/a"), True),
        (Repository("/h/a", "host/a"), Repository("/h/clone", "host/a"), True),
        (Repository("/h/a"), Repository("/h/a/notes"), True),
        (Repository("/h/a"), Repository("/h/ab"), False),
        (Repository("/h/a", "host/a"), Repository("/h/a/vendor/b", "host/b"), False),
        (Repository("/h"), Repository("/h/a"), False),
    ],
)
def test_where_an_entry_belongs(project, here, belongs):
    assert relevance.belongs(project, here, "/h") is belongs


def test_an_entry_stays_out_of_a_repository_inside_its_own(home):
    outer, inner = (Repository(str(repository(home, name))) for name in ("shop", "shop/client"))
    assert not relevance.belongs(outer, inner, str(home.path))


def test_prose_about_a_credential_is_told_from_one():
    proposals.refuse_credentials(
        *("Auth token: read it from the keychain", "API key: generated by the deploy job", "Password: ask the team"),
        *("Client secret: rotated every month", "Credentials: ~/.aws/credentials", "Authorization: required for all"),
        *("The password for staging is in 1Password", "The token for CI is GITHUB_TOKEN", "The key of users is id2"),
        *("Call the token refreshAccessTokenIfNeeded", "The password for the database is rotated monthly"),
        *("The token is base64-encoded", "The API key is RS256-signed.", "The password for CI is case-sensitive"),
    )
    for text in (
        *(f"Auth token: {TOKEN} for now", f"Auth token: use {TOKEN}", "Password: swordfish for staging"),
        *("Password: hunter2 for staging", "Password: hunter", "Set PASSWORD=hunter first", "Token: abc-9f8e7d6c now"),
        *("The password for the test database is `s3cr3tPass9`", "The API key for staging is q8Zr2LmX9pW4tY7bN1cV"),
        *("Use the token q8Zr2LmX9pW4tY7bN1cV6dH3 for deploys", "The password is hunter2-x9red"),
    ):
        with pytest.raises(proposals.Refusal):
            proposals.refuse_credentials(text)
