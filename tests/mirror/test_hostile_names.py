import os
import stat

import pytest

from sentinel.investigate import restore
from sentinel.model.text import text_of
from tests.needs import need_root

PROJECT = ".claude/projects/shop"
NAME = f"{PROJECT}/one.jsonl"


@pytest.fixture
def private(scratch):
    """Another user's private folder."""
    need_root()
    (scratch / "private/merger-plans").mkdir(parents=True)
    for name in ("merger-notes.jsonl", "merger-plans/merger-draft.jsonl"):
        (scratch / "private" / name).write_bytes(b"merger\n")
    (scratch / "private").chmod(0o700)
    return scratch / "private"


def test_fifos_sockets_and_devices_are_skipped_and_reported(home, scanning):
    home.write(NAME, b"kept\n")
    os.mkfifo(home / PROJECT / "fifo.jsonl")
    home.link(f"{PROJECT}/zero.jsonl", "/dev/zero")
    os.mknod(home / PROJECT / "socket.jsonl", stat.S_IFSOCK)

    scanning.scan()

    assert scanning.present() == {NAME: b"kept\n"}
    assert scanning.skips() == {
        f"{PROJECT}/fifo.jsonl": "it is a FIFO",
        f"{PROJECT}/socket.jsonl": "it is a socket",
        f"{PROJECT}/zero.jsonl": "it is a device",
    }


def test_a_skip_ends_when_its_cause_does(home, scanning):
    os.mkfifo(home.folder(PROJECT) / "one.jsonl")
    os.mkfifo(home / PROJECT / "two.jsonl")
    scanning.scan()
    (home / PROJECT / "two.jsonl").unlink()
    home.replace(NAME, b"regular\n")
    scanning.restart()
    scanning.scan()
    assert (scanning.skips(), scanning.present()) == ({}, {NAME: b"regular\n"})


def test_a_transcript_swapped_for_a_fifo_counts_as_deleted(home, scanning):
    home.write(NAME, b"kept\n")
    scanning.scan()
    (home / NAME).unlink()
    os.mkfifo(home / NAME)
    scanning.scan()
    assert scanning.files() == [(NAME, False, [b"kept\n"])]


def test_loops_of_links_are_reported(home, scanning):
    home.write(NAME, b"kept\n")
    loops = {"self.jsonl": "self.jsonl", "up": "..", "here": "."}
    for name, target in loops.items():
        home.link(f"{PROJECT}/{name}", target)
    scanning.scan()
    assert scanning.present() == {NAME: b"kept\n"}
    assert set(scanning.skips()) == {f"{PROJECT}/{name}" for name in loops}


def test_a_link_to_another_users_file_yields_nothing(home, scanning, private):
    home.link(NAME, private / "merger-notes.jsonl")
    os.link(private / "merger-notes.jsonl", home / PROJECT / "hard.jsonl")
    scanning.scan()
    assert b"merger" not in scanning.bodies()
    assert scanning.skips() == dict.fromkeys([NAME, f"{PROJECT}/hard.jsonl"], "it belongs to another user (uid 0)")


@pytest.mark.parametrize("link", [".claude/projects", PROJECT])
@pytest.mark.parametrize("target", ["", "merger-plans"], ids=["private", "open-but-out-of-reach"])
def test_a_link_to_another_users_folder_leaks_no_names(home, live, private, link, target):
    home.link(link, private / target)
    live.scan()
    for path in (private / target).rglob("*"):
        live.mirror.hint(str(home / link / path.relative_to(private / target)), folder=path.is_dir())
    live.settle()
    assert b"merger" not in live.bodies()
    assert list(live.skips()) == [link]


def test_the_owner_cannot_blind_a_privileged_daemon_with_chmod(home, scratch, scanning):
    need_root()
    home.write(NAME, b"kept\n")
    for path in (home / NAME, home / PROJECT, home / ".claude", scratch):
        path.chmod(0)
    scanning.scan()
    assert scanning.present() == {NAME: b"kept\n"}


@pytest.mark.parametrize("link", [".claude", ".claude/projects", PROJECT, NAME])
def test_linked_dotfiles_are_followed_and_a_change_of_target_is_sealed(home, scanning, link):
    for place in ("first", "second"):
        home.write(f"{place}/{NAME}", f"{place}\n".encode())
    home.link(link, home / "first" / link)
    scanning.scan()

    (home / link).unlink()
    home.link(link, home / "second" / link)
    scanning.scan()

    assert scanning.generations(NAME) == [b"first\n", b"second\n"]
    assert scanning.writer.reader.files()[0].seen.target == str(home / "second" / NAME)


def test_keys_and_credentials_are_never_sealed(home, scanning):
    secrets = [".claude/.credentials.json", ".claude/settings.json", ".claude.json", ".codex/auth.json"]
    secrets += [".gemini/oauth_creds.json", ".local/share/opencode/auth.json", ".ssh/deploy", ".ssh/notes.jsonl"]
    secrets += [f"{PROJECT}/{name}" for name in (".env", "id_ed25519", "memory/server.pem", "one/tool-results/a.key")]
    for name in secrets:
        home.write(name, b"hunter2\n")
        home.link(f"{PROJECT}/link-{secrets.index(name)}.jsonl", home / name)
    home.link(".claude/history.jsonl", ".credentials.json")
    home.link(f"{PROJECT}/two/tool-results", home / ".ssh")
    home.link(".claude/projects/whole-home", home.path)
    scanning.scan()
    assert scanning.files() == []


def test_a_root_linked_to_a_folder_of_keys_yields_nothing(home, scanning):
    home.write(".ssh/deploy", b"hunter2\n")
    home.link(".claude/projects", home / ".ssh")
    scanning.scan()
    assert scanning.files() == []


def test_odd_names_are_sealed_followed_and_restored(home, scratch, scanning):
    leaves = [
        b"new\nline",
        b"\xff\xfe",
        b"\x1b[2J",
        b"-rf",
        b" ",
        b"x" * 249,
        "\U0010ff80é\u202e".encode(),
        b"%41?#*\\",
    ]
    names = [f"{PROJECT}/{os.fsdecode(leaf)}.jsonl" for leaf in leaves]
    for generation in (b"first", b"second"):
        for name in names:
            home.write(name, generation + os.fsencode(name))
        scanning.restart()
        scanning.scan()

    assert scanning.present() == {text_of(name): b"second" + os.fsencode(name) for name in names}
    done = restore.write(restore.pieces(scanning.writer.reader, None), scratch / "out")
    assert (done.files, done.generations) == (len(names), 2 * len(names))
    assert all((scratch / "out" / name).read_bytes() == (home / name).read_bytes() for name in names)


def test_a_path_near_the_systems_limit_does_not_stop_a_restore(home, scratch, scanning):
    deep = PROJECT + f"/{'d' * 250}" * 15 + "/one.jsonl"
    home.write(deep, b"deep\n")
    home.write(NAME, b"kept\n")
    scanning.scan()
    target = scratch / ("t" * 250) / ("t" * 250)
    assert restore.write(restore.pieces(scanning.writer.reader, None), target).files == 2
    assert (target / NAME).read_bytes() == b"kept\n"


def test_a_name_that_was_a_file_and_then_a_folder_restores_as_both(home, scratch, scanning):
    name = f"{PROJECT}/one/tool-results/a"
    home.write(name, b"file\n")
    scanning.scan()
    (home / name).unlink()
    home.write(f"{name}/b", b"below\n")
    scanning.scan()
    restore.write(restore.pieces(scanning.writer.reader, None), scratch / "out")
    assert {path.read_bytes() for path in (scratch / "out").rglob("*") if path.is_file()} == {b"file\n", b"below\n"}
