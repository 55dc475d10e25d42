import os

import pytest

from sentinel import config
from sentinel.model.errors import SentinelError
from sentinel.model.runs import Limits


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


def refusal(path):
    with pytest.raises(SentinelError) as raised:
        config.load(path)
    message = str(raised.value)
    assert str(path) in message and "\n" not in message
    return message


def test_the_default_file_is_optional_and_read_if_there(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    assert config.default_path().is_relative_to(tmp_path)
    assert config.load(None) == config.Settings()

    config.default_path().parent.mkdir(parents=True)
    config.default_path().write_text("poll_seconds = 2")

    assert config.load(None).poll_seconds == 2


def test_settings_are_read_and_the_rest_keep_their_defaults(path):
    path.write_text(
        'extra_folders = ["notes"]\nrescan_seconds = 0.5\n[agent_folders]\ncodex = ["work"]\n[limits]\nrecord_mib = 2'
    )
    settings = config.load(path)
    assert settings == config.Settings(
        extra_folders=("notes",),
        rescan_seconds=0.5,
        agent_folders={"codex": ("work",)},
        limits=config.LimitSettings(record_mib=2),
    )
    assert settings.limits.for_parsers == Limits(record_bytes=2 << 20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_is_read_however_an_editor_saved_it(path, encoding, newline):
    path.write_bytes(f'\ufeff# notes{newline}host_log = "café"{newline}'.encode(encoding))
    assert config.load(path).host_log == "café"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"poll_second = 1", "unknown key `poll_second`; the nearest is `poll_seconds`"),
        (b"[limits]\nopen_file = 1", "the nearest is `limits.open_files`"),
        (b"[limits]\npoll_seconds = 1", "unknown key `limits.poll_seconds`; the nearest is `poll_seconds`"),
        (b"record_mib = 1", "the nearest is `limits.record_mib`"),
        (b"poll_seconds = 0", "`poll_seconds`: expected"),
        (b"poll_seconds = nan", "`poll_seconds`: expected"),
        (b'poll_seconds = "5"', "`poll_seconds`: expected"),
        (b"limits = 3", "`limits`: expected"),
        (b"[limits]\nrecord_mib = 9999", "`limits.record_mib`: expected"),
        (b'extra_folders = "notes"', "`extra_folders`: expected"),
        (b'extra_folders = [""]', "`extra_folders[0]`: expected"),
        (b'host_log = "a\\u0000b"', "`host_log`: expected"),
        (b"poll_seconds =", "not valid TOML"),
        pytest.param(b"a = " + b"[" * 5000, "not valid TOML", id="deep"),
        pytest.param(b"#" * (2**20 + 1), "larger than", id="large"),
        ('host_log = "café"'.encode("latin-1"), "invalid continuation byte at byte 15"),
        (b"poll_seconds = 1\0", "holds a NUL character"),
    ],
)
def test_a_bad_file_gets_one_line_that_says_what_is_wrong(path, content, words):
    path.write_bytes(content)
    assert words in refusal(path)


@pytest.mark.parametrize(
    ("make", "words"),
    [(lambda path: None, "No such file"), (os.mkdir, "not a regular file"), (os.mkfifo, "not a regular file")],
    ids=["missing", "folder", "fifo"],
)
def test_a_named_file_must_be_a_file(path, make, words):
    make(path)
    assert words in refusal(path)
