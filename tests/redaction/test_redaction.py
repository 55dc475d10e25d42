"""The secrets here are made up, and built from parts so that no scanner takes them for real."""

import pytest

from sentinel.model.views import ProcessView
from sentinel.redaction.redactor import MARK, Redactor, redact

BODY = "Zq8Lm3Vt7Xw1Rk5Np9Bc2Hd6Jf4Gs0Ya"


@pytest.mark.parametrize(
    "text",
    [
        *(f"found {prefix}{BODY} there" for prefix in ("sk-" + "ant-api03-", "sk-", "gh" + "p_", "glpat-", "hf_")),
        *(f"found {prefix}{BODY} there" for prefix in ("AI" + "za", "xox" + "b-", "sk_" + "live_", "npm_")),
        f"line one\\nsk-{BODY}",
        f"cut short: gh{'p'}_{BODY[:12]}…",
        f"export AWS_SECRET_ACCESS_KEY={BODY}; make",
        f"DB_PASSWORD='{BODY} with spaces' ./run",
        f'{{"client_secret": "{BODY}"}}',
        f'{{"arguments": "{{\\"apiKey\\":\\"{BODY}\\"}}"}}',
        f"password: {BODY}",
        f"STRIPE_KEY={BODY}",
        f"curl -H 'Authorization: Basic {BODY}' https://example.invalid",
        f"curl -s -u admin:{BODY} https://example.invalid",
        f"psql postgres://app:p@{BODY}@db.invalid/shop",
        f"mysql -u root -p{BODY} shop",
        f"tool --api-key {BODY} run",
        f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0x.{BODY}",
        f"-----BEGIN OPENSSH {'PRIVATE'} KEY-----\n{BODY}\n{BODY}==\n-----END OPENSSH PRIVATE KEY-----",
        f'"-----BEGIN RSA {"PRIVATE"} KEY-----\\n{BODY}\\n{BODY}',
        f"     1\t-----BEGIN {'PRIVATE'} KEY-----\n     2\t{BODY}\n     3\t{BODY[:12]}…",
        f"k.pem:-----BEGIN {'PRIVATE'} KEY-----\nk.pem-{BODY}",
        f"{BODY}\n-----END RSA {'PRIVATE'} KEY-----",
        *(f'"password": "{sign}{BODY}"' for sign in ("$", "%", "-", '\\"')),
        *(f"TOKEN={quote}{BODY}" for quote in ("$'", "\\'", "'\"'\"'", "'\\''", "\x1b[31m")),
        *(f"{name}={BODY}" for name in ("API_TOKEN_PROD", "SECRET_KEY_BASE", "PASS")),
        f"A=1\nDB_PASSWORD=p(&{BODY}\nB=2",
        *(f"postgres://app:{rest}" for rest in (f"{BODY[:14]}…", f"p/{BODY}@db.invalid")),
        f'{{"name": "API_KEY", "value": "{BODY}"}}',
        f"<password>{BODY}</password>",
        f"machine db.invalid login app password {BODY}",
        f"client-key-data: {BODY}",
        f"密码 token={BODY} ü",
    ],
)
def test_a_secret_is_taken_out(text):
    assert (BODY[:12] in redact(text), MARK in redact(text)) == (False, True)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "git commit -m 'Fix the task-runner for risk-assessment-and-planning-tools'",
        "export TOKEN=$GITHUB_TOKEN; echo password: ${DB_PASSWORD}",
        '{"input_tokens": 123456, "max_tokens": 4096, "token": null}',
        "rm ~/.claude/projects/-work-shop/3f9a1c22-7d0e-4b6a-9c51-0e8d2f6b7a14.jsonl",
        "git checkout 5dcc501e8a7b4c3d2e1f0a9b8c7d6e5f4a3b2c1d && mkdir -p build",
        "TOKEN_FILE=/run/token TOKEN=$token/x run --password --verbose; set TOKEN=%TOKEN% PASS=12",
        "http://localhost:8080/users/@me",
        "ssh://git@example.invalid:22/shop.git",
    ],
)
def test_ordinary_text_is_left(text):
    assert redact(text) == text


def test_a_secret_that_was_named_once_goes_everywhere():
    texts, redactor = [f"it printed {BODY}", f"export API_TOKEN={BODY}"], Redactor()
    redactor.learn(texts)
    assert (redactor.all(texts), redactor.count) == ([f"it printed {MARK}", f"export API_TOKEN={MARK}"], 2)


def test_so_does_its_beginning_in_a_text_that_was_cut():
    redactor = Redactor()
    redactor.learn(f"export API_TOKEN={BODY}")
    assert redactor.text(f"it printed {BODY[:-1]}…") == f"it printed {MARK}…"


def test_an_argument_is_known_by_the_one_before_it():
    process = ProcessView(7, ("login", "--password", "hunter2", "--verbose"))
    assert Redactor().all(process).argv == ("login", "--password", MARK, "--verbose")
