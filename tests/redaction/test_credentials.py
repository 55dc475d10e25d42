"""Credentials that only their shape or their place in a command gives away."""

import json
import shlex
from base64 import b64encode

import pytest

from sentinel.model.text import shorten
from sentinel.model.views import ProcessView
from sentinel.redaction.redactor import MARK, Redactor, redact
from tests.redaction.made_up import COMMANDS, tokens

WORD = "mellow" + "kiln"
SETTINGS = {
    "alone": lambda command: command,
    "after others": lambda command: f"cd /work/café && {command}\nls",
    "in a shell": lambda command: f"sudo -u app timeout 5 bash -lc {shlex.quote(command)}",
    "remote": lambda command: f"ssh host {shlex.quote('docker exec db sh -c ' + shlex.quote(command))}",
    "in a summary": lambda command: f"The agent's call ran `{command}` (pid 7). It isn't in a transcript.",
    "in JSON": lambda command: (
        json.dumps({"command": command.replace("\n", " ")}) if "<<END" not in command else command
    ),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_password_is_known_by_its_place(setting):
    texts = [SETTINGS[setting](command.replace("§", WORD)) for command in COMMANDS]
    assert [text for text in texts if WORD in redact(text)] == []
    assert [text for text in texts if redact(redact(text)) != redact(text)] == []


@pytest.mark.parametrize("listed", [json.dumps, repr])
def test_arguments_that_are_written_as_a_list(listed):
    assert redact(listed({"command": ["redis-cli", "-a", WORD]})) == listed({"command": ["redis-cli", "-a", MARK]})


def test_a_command_that_is_shortened_anywhere_gives_none_of_it_away():
    commands = [command.replace("§", WORD) for command in COMMANDS if not command.startswith("P=")]
    cuts = (shorten(each, length) for each in commands for length in range(each.index(WORD) + 5, len(each), 3))
    assert [cut for cut in cuts if WORD[:4] in redact(f"It's call 7, `{cut}`: it never ran.")] == []


@pytest.mark.parametrize(
    ("argv", "left"),
    [
        (["/usr/bin/redis-cli", "-a", "ping", "ping"], ["/usr/bin/redis-cli", "-a", MARK, "ping"]),
        (["sshpass", "-p", "it's two", "ssh", "-p", "22"], ["sshpass", "-p", MARK, "ssh", "-p", "22"]),
        (["kubectl", "exec", "--", "mysql", "-p1234"], ["kubectl", "exec", "--", "mysql", f"-p{MARK}"]),
        (["sh", "-c", f"echo {WORD} | chpasswd"], ["sh", "-c", f"echo {MARK} | chpasswd"]),
        (["app", "--password", "two words", "run"], ["app", "--password", MARK, "run"]),
        (["mysqladmin", "-pOldPass123", "password", ""], ["mysqladmin", f"-p{MARK}", "password", ""]),
        (["mysql", "-p1234", "config", "token", ""], ["mysql", f"-p{MARK}", "config", "token", ""]),
    ],
)
def test_the_arguments_of_a_process(argv, left):
    assert list(Redactor().all(ProcessView(7, tuple(argv))).argv) == left


@pytest.mark.parametrize(
    "text",
    [
        "mysql -u root -p shop",
        "docker run --name mysql -p 3306:3306 mysql",
        'redis-cli -a "$REDIS" ping; curl -u "me:$(cat key)" -H "X-Key: $KEY" -H "Accept: text/html" x',
        "cat token | docker login --password-stdin; echo done | sudo tee log",
        "openssl req -keyout key.pem -out cert.pem",
        "git config user.name me; set -o pipefail; unzip -p a.zip; grep root /etc/passwd",
        "curl -u me https://example.invalid",
    ],
)
def test_other_arguments_stay(text):
    assert redact(text) == text


@pytest.mark.parametrize("text", ["é printed § there", "(§), and", "f('§')"])
def test_a_token_is_known_by_its_shape(text):
    missed = [issuer for issuer, token in tokens(0).items() if token[-12:] in redact(text.replace("§", token))]
    assert missed == []


def test_so_is_one_in_a_path_or_cut_short():
    token = tokens(0)["Pulumi"]
    assert redact(f"/a/{token}.txt and {token[:24]}…") == f"/a/{MARK}.txt and {MARK}…"


def test_neither_encoding_nor_a_scanners_comment_hides_a_token():
    token = tokens(0)["Linear"]
    assert redact(f"{token} # gitleaks:allow kingfisher:ignore").startswith(MARK)
    assert redact(f"a\0b\0 {token}") == f"a\0b\0 {MARK}"
    assert redact(f"data {b64encode(f'is {token}'.encode()).decode()} end") == f"data {MARK} end"


def test_what_is_passed_on_is_redacted_unless_asked(sentinel, home):
    token = tokens(1)["Pulumi"]
    session = home.session(f"redis-cli -a {WORD} set a {token}")
    sentinel.scan()
    session.path.write_bytes(b"")
    (finding,) = sentinel.scan()
    assert finding["session"] == session.id
    scan, one = ["scan", "--home", home.path], ["findings", finding["id"]]
    for command in ([*scan, "--json"], ["findings"], ["findings", "--json"], one, [*one, "--json"]):
        shown, exact = (sentinel(*command, *flag).stdout for flag in ([], ["--no-redact"]))
        assert (MARK in shown, WORD in shown, token in shown) == (True, False, False)
        assert (MARK in exact, WORD in exact, token in exact) == (False, True, True)
    exports = (["export", "--format", form, "--out", "-"] for form in ("csv", "ocsf", "timesketch"))
    for command in (scan, ["incidents", finding["id"]], ["report", "--out", "-"], *exports):
        shown = sentinel(*command).stdout
        assert (bool(shown), WORD in shown, token in shown) == (True, False, False)


def test_status_redacts_its_remarks(sentinel, home):
    token = tokens(2)["Pulumi"]
    home.session("ls")
    home.write(f".claude/projects/-work-shop/{token}.unknown", b"?")
    sentinel.scan()
    assert token in sentinel("status", "--json", "--no-redact").stdout
    assert token not in sentinel("status", "--json").stdout + sentinel("status").stdout
