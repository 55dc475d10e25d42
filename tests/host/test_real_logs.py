import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest

from sentinel.host.audit.log import users_who_ran
from sentinel.model.host import Exec
from tests.host.sealing import Store
from tests.needs import need, shared
from tests.recordings import recordings

CORPUS_USER = 1004
SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def corpus():
    logs = sorted(recordings().glob("*/audit.log.gz"))
    assert logs
    return {path: Store(CORPUS_USER).scan(path) for path in logs}


@pytest.fixture(scope="module")
def auparse():
    found = os.path.exists(SYSTEM_PYTHON) and not subprocess.call([SYSTEM_PYTHON, "-c", "import auparse"])
    need(found, "python3-audit")

    def command_lines(path, uid):
        output = subprocess.check_output([SYSTEM_PYTHON, "-I", Path(__file__).with_name("auparse_oracle.py"), path])
        return {serial: tuple(argv) for serial, user, argv in json.loads(output) if user == uid}

    return command_lines


def command_lines(store):
    return {event.serial: event.argv for event in store.events if isinstance(event, Exec)}


def test_each_session_lies_in_one_span(corpus):
    for path, store in corpus.items():
        assert len(store.spans) == (2 if path.parent.name == "claude-gap" else 1), path
        assert store.reader.problems == [], path


def test_a_second_scan_seals_nothing(corpus):
    for path, store in corpus.items():
        drafts = list(store.drafts)
        assert store.scan(path).drafts == drafts, path


def test_all_logs_at_once_give_what_each_gives_alone(corpus):
    together = Store(CORPUS_USER).scan(*corpus)
    assert set(together.spans) == {span for store in corpus.values() for span in store.spans}
    assert len(together.events) == sum(len(store.events) for store in corpus.values())


def test_the_user_who_ran_the_agent_is_found():
    path = recordings() / "claude-gap/audit.log.gz"
    assert users_who_ran([path], lambda exe, argv: exe.endswith("/claude.exe")) == {CORPUS_USER}


def test_libauparse_reads_the_same_commands_in_the_corpus(corpus, auparse, tmp_path):
    for path, store in corpus.items():
        (tmp_path / "plain").write_bytes(gzip.decompress(path.read_bytes()))
        assert command_lines(store) == auparse(tmp_path / "plain", CORPUS_USER), path


def test_libauparse_reads_the_same_commands_in_other_peoples_logs(auparse):
    compared = 0
    for path in shared("samples/hostlogs/audit").glob("*/*.log"):
        ours = command_lines(Store(1000).scan(path))
        assert ours == auparse(path, 1000), path
        compared += len(ours)
    assert compared
