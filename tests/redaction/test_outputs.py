"""Secrets in a command, a result, a path, a title and a note reach nothing that is made to be passed on."""

import secrets
import string
import sys

import msgspec
import pytest

from sentinel.redaction import token_scanner
from sentinel.redaction.redactor import MARK, Redactor, redact
from tests.program import stop
from tests.rig.waiting import wait_for
from tests.staging import Stage

PASSWORD = "Otter" + "52lamp"


def token(prefix="sbp" + "_"):
    return prefix + "".join(secrets.SystemRandom().sample("0123456789abcdef" * 3, 40))


def test_no_output_has_them(sentinel, home):
    planted = {place: token() for place in ("command", "path", "project", "title", "note", "link")}
    planted |= {"url": "Maple" + "73kiwi", "argument": PASSWORD}
    stage = Stage(home)
    agent = stage.agent()
    agent.call(f"git clone https://anna:{planted['url']}@git.invalid/shop")
    agent.call(f"deploy {planted['command']}", ran=False)
    agent.call(f"sshpass -p {planted['argument']} ssh db", status=1, recorded=0)
    agent.session.add("summary", summary=f"Rotate {planted['title']}")
    other = home.session("ls", project=f"/work/{planted['project']}")
    home.write(f".claude/projects/-work/key_{planted['path']}.unknown", b"?")
    home.link(f".claude/projects/-work/{planted['link']}.jsonl", sentinel.scratch / "audit.log")
    stage.verdicts(sentinel)
    agent.session.path.write_bytes(b"")
    other.path.unlink()
    found = sentinel.scan()
    (sentinel.scratch / "passphrase").write_text("open sesame")
    operator = ["--passphrase-file", sentinel.scratch / "passphrase"]
    commands = [["ack", found[0]["id"], "--note", f"Revoked {planted['note']}", *operator], ["status"], ["rules list"]]
    commands += [["scan"], ["findings", "--all"], *(["findings", each["id"]] for each in found)]
    commands += [[*command, "--json"] for command in commands]
    commands += [["report", "--out", "-"], ["status", "--prometheus"], ["notify", "--via", "stderr"]]
    commands += [["export", "--format", form, "--out", "-"] for form in ("csv", "ocsf", "timesketch")]
    shown = {}
    for command in commands:
        done = sentinel(*command)
        assert done.returncode != 3, done.stderr
        shown[" ".join(map(str, command))] = done.stdout + done.stderr
    sentinel("export", "--format=sqlite", "--out", sentinel.scratch / "record.db")
    shown["sqlite"] = (sentinel.scratch / "record.db").read_text("latin-1")
    with sentinel.daemon() as daemon:
        wait_for(lambda: "Watching" in sentinel.log.read_text(), "its first line")
        shown["scan by the daemon"] = (done := sentinel("scan")).stdout + done.stderr
        stop(daemon)
    shown["log"] = sentinel.log.read_text()
    leaks = [(where, place) for where in shown for place, secret in planted.items() if secret[-10:] in shown[where]]
    assert leaks == []
    assert planted["note"] in sentinel("findings", "--all", "--no-redact").stdout


@pytest.mark.parametrize(
    "text",
    [
        "curl --data-urlencode pass=§ x",
        "https://shop.invalid/back?to=a%26password%3D§",
        "jdbc:oracle:thin:scott/§@db:1521:shop",
        "requests.get(url, auth=('anna', '§'))",
        "smtp.login('anna@shop.invalid', '§')",
        "os.environ['API_KEY'] = '§'",
        "define('DB_PASSWORD', '§');",
        "const dbPass = '§';",
        'password: str = "§"',
        "ENV DB_PASSWORD §",
        "db:5432:shop:anna:§",
        '<add key="DbPassword" value="§"/>',
        "DB_PW=§",
        "The password is §.",
        "the admin password was changed to §",
        "A temporary password is generated for root@localhost: §",
        "**Password:** `§`",
        "| password | § |",
        "fly secrets set DATABASE=§",
        """expect -c 'expect "Password:"; send "§\\r"'""",
        "grafana-cli admin reset-admin-password §",
        "etcdctl --user root:§ get a",
        "mc alias set local http://s3.invalid admin §",
    ],
)
def test_a_password_in_code_settings_or_prose(text):
    assert redact(text.replace("§", PASSWORD)) == text.replace("§", MARK)


@pytest.mark.parametrize("text", ["a\\n§\\n", "\x1b[1m§\x1b[0m", "a%20§%20", "键§é", "/tmp/key_§/a", "/tmp/§-old"])
def test_a_token_that_touches_other_text(text):
    assert redact(text.replace("§", token())) == text.replace("§", MARK)


@pytest.mark.parametrize(
    "text",
    [
        "sentinel show 6eb6d9ac-42ea-4966-a635-2d86e26…",
        "`rm -r ~/.claude/projects/-home-anna-Work-MyBigProject2…`",
        "The password is incorrect, and the token was expired.",
        "--- PASS: TestLogin2 (0.00s), first pass: parse",
        "token = await fetch_token(); secret = config.secret_key",
        "kubectl get secret db-creds-v2; mc alias list",
        "cp /tmp/rows.jsonl /home/dev/.codex/sessions/2026/12/25/rollout-2026-12-25T05-01-36-01a2ab93-7d79-7…",
        "rm chats/session-2026-12-25T05-05-1e348e4… 2026-12-25T05-01-36-123Z_01a2ab93-7d79-75e2-97…",
    ],
)
def test_honest_text_stays(text):
    assert redact(text) == text


def test_thousands_of_long_secrets_are_learned(capfd):
    values = ["7" + "".join(secrets.SystemRandom().choices(string.ascii_lowercase, k=150)) for _ in range(3000)]
    redactor = Redactor()
    redactor.learn([f"PASSWORD={value}" for value in values])
    assert (redactor.text(f"{values[0]} and {values[-1]}"), capfd.readouterr().err) == (f"{MARK} and {MARK}", "")


def test_the_ids_of_a_findings_calls_do_not_load_the_scanner_and_hide_no_token(sentinel, home):
    session = home.session("ls")
    sentinel.scan()
    session.path.unlink()
    (finding,) = sentinel.scan()
    sentinel.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done, (call,) = sentinel("findings", "--json"), finding["calls"]
    assert f"result of {call}" in done.stdout and "redactor" in done.stderr and "kingfisher" not in done.stderr

    row = msgspec.defstruct("Row", ["calls", "label"])
    assert Redactor(["calls"]).all(row((call,), f"{call} {token()}")).label == f"{call} {MARK}"


def test_without_its_scanner_it_takes_out_every_random_word(monkeypatch):
    monkeypatch.setitem(sys.modules, "kingfisher_sdk", None)
    token_scanner._scanner.cache_clear()
    assert redact(f"use {token()} today") == f"use {MARK} today"
