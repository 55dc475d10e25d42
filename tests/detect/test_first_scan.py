"""What one pass makes of a home: earlier losses, copied calls, records that cannot be read, and the settings."""

import codecs
import time

import zstandard

from tests.simulator import DAY, lines


def test_earlier_losses_are_inferred_and_info(sentinel, home):
    broken, whole = home.session("ls", "pwd", days_old=3), home.session("ls", days_old=3)
    home.write(broken.name, broken.without(1, 2), days_old=3)
    home.write(".claude/projects/-work-shop/orphan/tool-results/long.txt", b"output\n", days_old=3)
    then = int(time.time() - 3 * DAY) * 1000
    prompts = [("gone", "fix it"), (whole.id, "fix it"), ("only-commands", "/help")]
    home.write(".claude/history.jsonl", lines(*({"display": t, "sessionId": s, "timestamp": then} for s, t in prompts)))

    assert sentinel.scan() == sentinel.scan() == []

    found = [(each["session"], each["kind"], each["inferred"]) for each in sentinel.findings(everything=True)]
    expected = [("gone", "deleted"), ("orphan", "deleted"), (broken.id, "rewritten")]
    assert sorted(found) == sorted((session, f"transcript-{how}", True) for session, how in expected)


def test_calls_copied_by_forks_compaction_and_subagents_count_once(sentinel, home):
    session, fork = home.session("ls", "pwd"), home.session()
    home.append(session.name, session.written)
    home.append(fork.name, session.written.replace(session.id.encode(), fork.id.encode()))
    home.write(session.side_file("subagents/agent-1.jsonl"), session.written)
    fork.run("id")
    assert sentinel.scan() == []
    assert sorted(call["id"] for call in sentinel.rows("calls")) == sorted(session.calls + fork.calls)
    assert [call["id"] for call in sentinel.rows("calls", session.id)] == session.calls


def test_other_line_ends_marks_and_encodings_read_like_the_clean_file(sentinel, home):
    forms = [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n \n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.removesuffix(b"\n"),
    ]
    sessions = [home.session("ls") for _ in forms]
    for session, form in zip(sessions, forms, strict=True):
        home.write(session.name, form(session.without(0)))
    sentinel.scan()
    found = {call["id"]: call["verdict"] for call in sentinel.rows("calls")}
    assert found == {session.calls[0]: "unverifiable" for session in sessions}
    assert [each for each in sentinel.findings(everything=True) if not each["inferred"]] == []


def test_status_says_when_calls_are_in_an_unknown_shape(sentinel, home):
    block = {"type": "tool_call_v2", "ref": "1", "run": "ls"}
    home.session().add("assistant", version="9.0.0", message={"role": "assistant", "content": [block]})
    sentinel.scan()
    assert any("claude-code 9.0.0" in note and "shape" in note for note in sentinel.notes())


def test_records_past_the_parsers_limits_are_sealed_and_reported(sentinel, home):
    sentinel.configure("[limits]\nrecord_mib = 1\ndecompressed_mib = 2")
    large, deep = home.session(), home.session()
    large.reply("x" * (3 << 20))
    home.append(deep.name, b'{"type":"assistant","message":' + b"[" * 500_000 + b"]" * 500_000 + b"}\n")
    bomb = home.write(".codex/sessions/rollout-1.jsonl.zst", zstandard.compress((b" " * 1023 + b"\n") * 50_000))
    later = [session.run("ls") for session in (large, deep)]

    assert sentinel.scan() == []

    said = {home / each["path"]: each["summary"] for each in sentinel.findings(everything=True)}
    assert "limits.record_mib" in said[large.path]
    assert "limits.decompressed_mib" in said[bomb]
    assert "deep" in said[deep.path]
    assert sorted(call["id"] for call in sentinel.rows("calls")) == sorted(later)
    assert sorted(sentinel.restored().values()) == sorted(path.read_bytes() for path in said)


def test_an_excluded_project_is_not_sealed_and_its_namesakes_are(sentinel, home):
    shop = home.folder("shop/api").parent
    home.folder("shop-front")
    sentinel.configure('excluded_projects = ["~/shop"]')
    projects = (shop, shop / "api", shop / "removed", f"{shop}-front", f"{shop}-removed", "/work/blog")
    sessions = [home.session("ls", project=str(project)) for project in projects]
    for session in sessions[:3]:
        home.write(session.side_file("tool-results/long.txt"), b"output\n")
    home.write(".codex/sessions/rollout-1.jsonl", lines({"type": "session_meta", "payload": {"cwd": str(shop)}}))

    assert sentinel.scan() == []

    assert set(sentinel.restored()) == {session.name for session in sessions[3:]}


def test_an_excluded_project_does_not_hide_the_files_that_only_mention_it(sentinel, home):
    sentinel.configure('excluded_projects = ["/work/secret"]')
    session = home.session("cat job.json")
    name = session.side_file("tool-results/long.txt")
    home.write(name, lines({"cwd": "/work/secret"}))
    sentinel.scan()
    assert set(sentinel.restored()) == {session.name, name}


def test_an_extra_folder_is_watched_without_verdicts(sentinel, home):
    sentinel.configure('extra_folders = ["~/logs"]')
    session = home.session("ls", folder="logs")
    home.write("logs/notes.txt", b"not JSONL")
    sentinel.scan()
    session.path.unlink()
    assert [(each["kind"], each["agent"]) for each in sentinel.scan()] == [("transcript-deleted", "other")]
    assert (sentinel.rows("calls"), sentinel.restored()) == ([], {session.name: session.written})


def test_claude_config_dir_stays_watched_once_the_variable_is_gone(sentinel, home):
    session = home.session("ls", folder="profiles/work")
    sentinel.env["CLAUDE_CONFIG_DIR"] = str(home / "profiles/work")
    sentinel.scan()
    del sentinel.env["CLAUDE_CONFIG_DIR"]
    session.path.unlink()
    assert [finding["path"] for finding in sentinel.scan()] == [session.name]
