import pytest

from sentinel.config.paths import ExcludedFolders, in_home
from tests.rig.waiting import wait_for

PROJECTS = ("clients/acme", "clients/acme/api", "clients/acme2", "old/[a]", "old/a", "caf\u00e9", "mnt/linked")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        *((f"{home}clients/acme", PROJECTS[:2]) for home in ("~/", "$HOME/", "${HOME}/", "", "~//", "./")),
        ("~/clients/acme/", PROJECTS[:2]),
        ("~/old/../clients/acme", PROJECTS[:2]),
        ("~/clients/*", (*PROJECTS[:3], "mnt/linked")),
        ("~/**/api", ["clients/acme/api"]),
        ("~/old/[a]", ["old/[a]"]),
        ("~/old/[ab]", ["old/a"]),
        ("~/cafe\u0301", ["caf\u00e9"]),
        ("~/clients/link", ["mnt/linked"]),
        ("~/clients/link/", ["mnt/linked"]),
        ("$HOMES/clients", []),
    ],
)
def test_what_a_path_excludes(home, typed, expected):
    for project in PROJECTS:
        home.folder(project)
    home.link("clients/link", home / "mnt/linked")
    folders = ExcludedFolders([in_home(typed, str(home.path))])
    assert [project for project in PROJECTS if folders.holds(str(home / project))] == list(expected)


@pytest.mark.parametrize("path", ["", "acme", "/a\0b", "/" + "a" * 10_000, "/\ud800"])
def test_a_record_may_name_any_text_as_its_folder(path):
    assert not ExcludedFolders(["/acme"]).holds(path)


def test_a_path_that_matches_nothing_is_named_until_it_does(sentinel, home):
    sentinel.configure(
        'poll_seconds = 0.2\nexcluded_projects = ["~/clients/*"]\nextra_folders = ["$HOME/runs/*/logs"]\n'
        '[agent_folders]\ncodex = ["${HOME}/other"]\n[review]\nvault = "$HOME/notes"'
    )
    paths = {"excluded_projects": "~/clients/*", "extra_folders": "$HOME/runs/*/logs"}
    paths |= {"agent_folders.codex": "${HOME}/other", "review.vault": "$HOME/notes"}
    notes = [f"The path {path} in the setting `{key}` matches no folder." for key, path in paths.items()]
    printed = " ".join(sentinel("scan", "--home", home.path).stdout.split())
    assert [note for note in notes if note in printed] == notes
    assert set(notes) <= set(sentinel.notes())
    with sentinel.daemon():
        wait_for(lambda: all(note in sentinel.log.read_text() for note in notes), "the daemon's warnings")
        for folder in ("other", "notes"):
            home.folder(folder)
        home.session("ls", project=str(home.folder("clients/new")))
        session = home.session("ls", folder="runs/1/logs")
        wait_for(lambda: not set(notes) & set(sentinel.notes()), "the end of the notes")
        sentinel.scan()
    assert list(sentinel.restored()) == [session.name]
