"""`secrets` and `config`. The credentials are made up."""

import tomllib

import pytest

from sentinel import config
from sentinel.config import printing
from sentinel.redaction.naming import credentials_in

TOKEN, PASSWORD = "ghp_" + "aB3dE5gH7jK9" * 3, "tr0ub4dor-x9Qz"
KEY_LINES = ["b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW", "QyNTUxOQAAACDm4dE1" * 3]
KEY = ["-----BEGIN OPENSSH " + "PRIVATE KEY-----", *KEY_LINES, "-----END OPENSSH PRIVATE KEY-----"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (f"token is {TOKEN}.", [("GitHub token", TOKEN)]),
        ("DB_PASSWORD=correcthorse", [("password", "correcthorse")]),
        (f"postgres://ann:{PASSWORD}@db/shop", [("password in a URL", PASSWORD)]),
        (f"#!/bin/sh\nmysql -uroot -p{PASSWORD} shop", [("password", PASSWORD)]),
        ("\n".join(f"{n}\t{line}" for n, line in enumerate(KEY)), [("private key", "\n".join(KEY_LINES))]),
        ("token = self.lexer?.nextToken\nsecret: Config::signing_key\nAPI_KEY=your-key-here-123", []),
        ("publicKey: Uint8Array\nconst privateKey = secp256k1.utils.randomPrivateKey();", []),
    ],
)
def test_credentials_are_named_and_code_is_left_out(text, found):
    assert list(dict.fromkeys(credentials_in(text))) == found


def test_a_listed_secret_is_masked_traced_and_erased_by_its_id(sentinel, home):
    named, bare = home.session(), home.session()
    named.run("cat .env", f"DB_PASSWORD={PASSWORD}")
    bare.run(f"login {PASSWORD}")
    bare.add("system", note=f"hook saw {TOKEN}")
    sentinel.scan()

    password, token = listed = sentinel.rows("secrets")
    assert (password["kind"], set(password["sessions"])) == ("password", {named.id, bare.id})
    assert [(each["masked"], each["shown_to_model"]) for each in listed] == [
        ("********", True),
        ("ghp_****7jK9", False),
    ]
    assert PASSWORD not in str(listed) and TOKEN not in str(listed)

    (phrase := sentinel.scratch / "phrase").write_text("a long enough phrase")
    erased = sentinel(*password["erase"].split()[1:], "--yes", "--passphrase-file", phrase)
    assert erased.returncode == 0, erased.stderr
    assert sentinel.rows("secrets") == [token]


def test_printed_settings_read_back_as_they_were(tmp_path):
    text = '[agent_folders]\n"a.b" = ["~/x\\"\\n"]\n[retention]\nmax_days = 9\n[skills.tiers.own]\nwords = ["é"]\n'
    for settings in (config.Settings(), config.parse(text, tmp_path)):
        assert config.parse(printing.as_toml(settings), tmp_path) == settings


def test_no_address_that_may_hold_a_secret_is_printed(tmp_path):
    text = '[alerts]\nheartbeat_url = "https://s3cr.example/s3cr"\n[replica]\nendpoint = "https://s3.example:9?s3cr"'
    shown = printing.without_addresses(config.parse(text, tmp_path))
    assert shown.alerts.heartbeat_url == "https://[redacted]"
    assert shown.replica.endpoint == "https://s3.example:9/[redacted]"


def test_config_writes_a_file_once_and_hides_addresses(sentinel):
    path = sentinel.scratch / "new/config.toml"
    assert sentinel("config", "--write", "--config", path).returncode == 0
    path.write_text(edited := path.read_text().replace("# urls = []", 'urls = ["ntfy://own-topic"]'))

    assert tomllib.loads(sentinel("config", "--config", path).stdout)["alerts"]["urls"] == ["ntfy://[redacted]"]
    assert (sentinel("config", "--write", "--config", path).returncode, path.read_text()) == (3, edited)
