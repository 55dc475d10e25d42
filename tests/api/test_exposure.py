import pytest

from sentinel.api import root_exposure
from sentinel.api.root_exposure import passwordless
from sentinel.system import journal

NAMES = {"dev", "#1000", "ALL", "%sudo"}


@pytest.mark.parametrize(
    ("rules", "open_"),
    [
        ("dev ALL=(ALL) NOPASSWD: ALL", True),
        ("%sudo ALL=(ALL:ALL) \\\n NOPASSWD:ALL", True),
        ("ops, #1000 ALL = NOPASSWD: /usr/bin/apt", True),
        ("User_Alias STAFF = ADMINS\nUser_Alias ADMINS = dev\nSTAFF ALL=NOPASSWD: ALL", True),
        ("Defaults:dev !authenticate", True),
        ("Defaults !authenticate", True),
        ("%sudo ALL=(ALL:ALL) ALL", False),
        ("# dev ALL=(ALL) NOPASSWD: ALL", False),
        ("developer ALL=(dev) NOPASSWD: ALL", False),
        ("ALL, !dev ALL=NOPASSWD: ALL", False),
        ("Defaults:ops !authenticate", False),
    ],
)
def test_rules_that_need_no_password(tmp_path, rules, open_):
    (tmp_path / "sudoers.d").mkdir()
    (tmp_path / "sudoers").write_text("root ALL=(ALL) ALL\n@includedir sudoers.d\n")
    (tmp_path / "sudoers.d/ignored.bak").write_text("ALL ALL=NOPASSWD: ALL\n")
    (tmp_path / "sudoers.d/local").write_text(rules + "\n")
    assert passwordless(tmp_path / "sudoers", NAMES) == (tmp_path / "sudoers.d/local" if open_ else None)


def test_a_journal_that_keeps_nothing_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SOCKET", tmp_path)
    monkeypatch.setattr(root_exposure, "JOURNALS", tmp_path / "journal")
    assert "only in memory" in root_exposure.forgetful_journal()[0].text
    root_exposure.JOURNALS.mkdir()
    assert root_exposure.forgetful_journal() == []
