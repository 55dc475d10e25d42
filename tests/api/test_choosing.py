"""Whose service `uninstall` removes, on a machine where several users are watched."""

import os
import pwd

import msgspec
import pytest

from sentinel.cli.install import _named
from sentinel.cli.options import Place
from sentinel.config import installation
from sentinel.model.errors import SentinelError

NOWHERE = Place(None, None, None, None)


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "ETC", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.delenv("SUDO_UID", raising=False)

    def add(uid):
        (tmp_path / str(uid)).mkdir()
        record = installation.Installation("isolated", uid, f"/home/{uid}", f"/stores/{uid}", None)
        installation.isolated_record(uid).write_bytes(msgspec.json.encode(record))

    return add


def test_uninstalling_twice_does_not_remove_another_users_service(watch, monkeypatch):
    watch(61001)
    monkeypatch.setenv("SUDO_UID", "61000")
    with pytest.raises(SentinelError, match="--user 61001"):
        _named(NOWHERE, None)


def test_root_names_one_of_several(watch):
    watch(61001)
    watch(uid := pwd.getpwnam("nobody").pw_uid)
    assert _named(NOWHERE, "nobody").uid == uid
