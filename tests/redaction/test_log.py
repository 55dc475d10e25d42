import pytest

from sentinel.redaction.random_words import redact_broadly
from tests.rig.waiting import wait_for

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"/work/{TOKEN}/a.jsonl is polled", "/work/[redacted]/a.jsonl is polled"),
        ("ValueError: 'DB_PASSWORD=hunter2 psql'", "ValueError: 'DB_PASSWORD=[redacted] psql'"),
        ('KeyError: {"apiKey": "hunter2"}', 'KeyError: {"apiKey": "[redacted]"}'),
        ("Uploads fail. https://me:p@ss@example.invalid/a", "Uploads fail. https://[redacted]@example.invalid/a"),
        ("/home/zoë/.claude/projects/-work-my-long-shop/1b4e28ba-2fa1-41d2-883f-0016d3cca427.jsonl", None),
        ("The operator key: it was replaced.", None),
    ],
)
def test_what_the_log_leaves_out(text, expected):
    assert redact_broadly(text) == (expected or text)


def test_the_daemon_logs_a_path_without_the_token_in_it(sentinel):
    sentinel.configure(f'excluded_projects = ["/work/{TOKEN}"]\n')
    with sentinel.daemon():
        wait_for(lambda: "/work/[redacted]" in sentinel.log.read_text(), "the warning")
    assert TOKEN not in sentinel.log.read_text()
