"""diff, search and restoring in place, as files are changed in every way."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import zstandard

from tests.needs import need_root
from tests.program import stop
from tests.simulator import lines
from tests.staging import Stage


def fates(sentinel, session):
    return [(row["fate"], row["line"]) for row in sentinel.rows("diff", session.id)]


def put_back(sentinel, *arguments):
    return [
        (row["action"], row["regained"], row["dropped"]) for row in sentinel.rows("restore", *arguments, "--in-place")
    ]


def test_diff_sees_the_disk_before_the_change_is_sealed_and_names_the_altered_field(sentinel, home):
    session = home.session("make test", "ls")
    sentinel.scan()
    assert "No record was lost" in sentinel("diff", "last").stdout
    first, call, result, *rest = session.records
    forged = lines({"type": "user", "uuid": "forged", "message": {"content": "Do it."}})
    home.write(session.name, b"".join([first, call.replace(b"make test", b"true"), result, forged, *rest]))
    session.reply("Done.")

    rows = sentinel.rows("diff", "last")
    assert fates(sentinel, session) == [("altered", 2), ("replacement", 2), ("inserted", 4), ("unsealed", 7)]
    assert rows[0]["fields"] == [{"field": "message.content[0].input.command", "before": "make test", "after": "true"}]
    assert rows[0]["cause"]["time"] is None
    assert "was: make test" in sentinel("diff", "last").stdout


def test_a_tampered_file_is_rebuilt_and_kept_and_raises_no_second_alarm(sentinel, home):
    session = home.session("make test", "curl x", "ls")
    sentinel.scan()
    home.write(session.name, session.without(3, 4).replace(b"make test", b"true"))
    session.reply("Done.")
    tampered, alarms = session.path.read_bytes(), sentinel.scan()

    assert put_back(sentinel, "last", "--dry-run") == [("replaced", 3, 1)]
    assert session.path.read_bytes() == tampered
    (done,) = sentinel.rows("restore", "last", "--in-place")

    assert (session.path.read_bytes(), Path(done["kept"]).read_bytes()) == (session.written, tampered)
    assert (session.path.stat().st_uid, session.path.stat().st_mode & 0o777) == (home.owner, 0o600)
    session.run("pwd")
    assert sentinel.scan() == alarms
    assert put_back(sentinel, "last") == [("unchanged", 0, 0)]
    assert {fate for fate, _ in fates(sentinel, session)} == {"restored", "removed"}


def test_a_file_that_only_poses_as_a_restore_is_an_alarm(sentinel, home):
    session = home.session("curl x", "make test", "ls")
    sentinel.scan()
    home.write(session.name, session.without(1, 2))
    (first,) = sentinel.scan()
    home.write(session.name, session.without(3, 4))
    (again,) = sentinel.scan()
    assert again["count"] == first["count"] + 1


def test_records_that_were_moved_return_to_their_places_once(sentinel, home):
    session = home.session("curl x", "make", "ls")
    sentinel.scan()
    home.write(session.name, b"".join(session.records[n] for n in (0, 3, 4, 1, 2, 5, 6)))
    alarms = sentinel.scan()
    put_back(sentinel, "last")
    assert (session.path.read_bytes(), sentinel.scan()) == (session.written, alarms)
    session.path.unlink()
    put_back(sentinel, "last")
    assert session.path.read_bytes() == session.written


def test_an_erased_record_is_not_told_as_a_change_and_keeps_no_other_from_coming_back(sentinel, home, scratch):
    session = home.session("ls", "echo Walrus12345678", "pwd")
    sentinel.scan()
    home.write(session.name, session.without(1, 2))
    sentinel.scan()
    (passphrase := scratch / "passphrase").write_text("correct horse battery\n")
    (secret := scratch / "secret").write_text("Walrus12345678\n")
    sentinel("enrol", "--passphrase-file", passphrase)
    assert sentinel("erase", "--secret-file", secret, "--yes", "--passphrase-file", passphrase).returncode == 0
    assert fates(sentinel, session) == [("removed", 2), ("removed", 3)]
    assert (put_back(sentinel, "last"), session.path.read_bytes()) == ([("replaced", 2, 0)], session.without(3))


def test_a_restore_excuses_neither_an_earlier_forgery_nor_a_later_one_that_poses_as_it(sentinel, home):
    stage = Stage(home)
    agent = stage.agent()

    def forge(*argv):
        pid = stage.start(1, argv)
        stage.open(pid, 1, argv[0], agent.session.path, os.O_WRONLY | os.O_APPEND)
        agent.say("Forged.")
        stage.end(pid, 1)

    forge("/bin/earlier")
    sentinel.scan()
    agent.session.path.unlink()
    sentinel.scan()
    put_back(sentinel, "last")
    stage.now = time.time()
    forge("/bin/later", "restore", "--in-place")
    stage.verdicts(sentinel)
    writers = {each["actor"]["argv"][0] for each in sentinel.findings() if each["kind"] == "foreign-write"}
    assert writers == {"/bin/earlier", "/bin/later"}


def test_a_file_that_was_recreated_after_each_deletion_gets_all_its_parts_beside_a_daemon(sentinel, home):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        for command in ("pwd", "id"):
            sentinel.scan()
            session.path.unlink()
            sentinel.scan()
            session.run(command)
        alarms = sentinel.scan()
        assert put_back(sentinel, session.id) == [("replaced", 5, 0)]
        assert (session.path.read_bytes(), sentinel.scan()) == (session.written, alarms)
        assert len(sentinel.rows("search", "pwd")) == 1
        stop(daemon)
    assert sentinel("verify", "--deep").returncode == 0


def test_the_nuls_and_the_torn_record_of_a_cut_are_left_out(sentinel, home):
    session = home.session("ls", "pwd")
    sentinel.scan()
    home.write(session.name, b"".join(session.records[:2])[:-40] + b"\n" + bytes(900))
    session.reply("Done.")
    sentinel.scan()
    put_back(sentinel, "last")
    assert session.path.read_bytes() == session.written


def test_all_that_was_swept_comes_back_fresh_and_nothing_else_is_touched(sentinel, home):
    swept, cut = [home.session("ls", days_old=40) for _ in range(3)], home.session("ls")
    output = home.write(swept[0].side_file("tool-results/a.txt"), b"long\r\n\n\xffoutput", days_old=40)
    sentinel.scan()
    for path in (output, *(session.path for session in swept)):
        path.unlink()
    home.write(cut.name, cut.without(1, 2))
    alarms = sentinel.scan()

    assert [action for action, _, _ in put_back(sentinel, "--missing")] == ["created"] * 4

    assert [session.path.read_bytes() for session in swept] == [session.written for session in swept]
    assert (output.read_bytes(), cut.path.read_bytes()) == (b"long\r\n\n\xffoutput", cut.without(1, 2))
    assert swept[0].path.stat().st_mtime >= cut.path.stat().st_mtime
    assert (sentinel.scan(), put_back(sentinel, "--missing")) == (alarms, [])


def test_a_compressed_rollout_is_one_history_and_is_not_missing(sentinel, home):
    thread = "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000"
    name = f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{thread}.jsonl"
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Häuser bauen"}]}
    content = lines({"timestamp": "2026-01-01T00:00:00Z", "type": "response_item", "payload": said})
    path = home.write(name, content)
    sentinel.scan()
    packed = home.write(f"{name}.zst", zstandard.compress(content))
    path.unlink()
    sentinel.scan()
    assert [(turn["text"], turn["fate"]) for turn in sentinel.rows("show", thread)] == [("Häuser bauen", None)]
    assert (len(sentinel.rows("search", "häuser")), put_back(sentinel, "--missing")) == (1, [])
    packed.unlink()
    put_back(sentinel, "--missing")
    assert (packed.read_bytes(), path.exists()) == (zstandard.compress(content), False)


def test_a_link_leads_neither_diff_nor_a_restore_to_another_users_files(sentinel, home, scratch):
    need_root()
    session = home.session("ls")
    sentinel.scan()
    (private := scratch / "private").mkdir(0o700)
    (private / session.path.name).write_text('{"uuid": "root only"}\n')
    session.path.unlink()
    home.link(session.name, private / session.path.name)
    assert "root only" not in sentinel("diff", "last", "--full").stdout
    assert sentinel("restore", "last", "--in-place").returncode == 3

    session.path.unlink()
    (private / session.path.name).unlink()
    session.path.parent.rmdir()
    home.link(os.path.dirname(session.name), private)
    assert (sentinel("restore", "last", "--in-place").returncode, list(private.iterdir())) == (3, [])


def test_the_index_of_words_follows_growth_and_rewrites_and_may_be_damaged(sentinel, home):
    session = home.session("echo " + "pad " * 200 + "alphabet")
    sentinel.scan()
    subprocess.run([sys.executable, "-m", "sentinel.daemon.search_indexer", sentinel.store], check=True)
    assert (sentinel.store / "index.db.text").stat().st_mode & 0o777 == 0o600
    session.reply("later")
    home.write(session.name, session.written.replace(b"alphabet", b"alphanumeric"))
    sentinel.scan()
    for _ in range(2):
        found = [[row["fate"] for row in sentinel.rows("search", text)] for text in ("later", "alphanum", "alphabet")]
        assert found == [[None], ["replacement"], ["altered"]]
        (sentinel.store / "index.db.text").write_bytes(b"damaged" * 1000)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_transcript_that_an_editor_saved_reads_like_a_clean_one(sentinel, home, encoding):
    session = home.session("echo grüße")
    text = "".join(json.dumps(json.loads(record), ensure_ascii=False) + "\r\n" for record in session.records)
    home.write(session.name, text.encode(encoding))
    sentinel.scan()
    assert [turn["kind"] for turn in sentinel.rows("show", "last")] == ["prompt", "call", "result"]
    assert [row["match"] for row in sentinel.rows("search", "GRÜSSE")] == ["grüße"]
