"""The agents that are a row of the table."""

import json
import os
import shutil
import subprocess
from collections import Counter

import pytest
import zstandard

from sentinel.agents import cleaner_commands, transcript_paths
from sentinel.agents.fields import as_object, option_values
from sentinel.agents.listed.table import LISTED
from sentinel.agents.registry import AGENTS
from sentinel.agents.shown_names import shown_name
from sentinel.cli import filters
from sentinel.config import Settings
from sentinel.detect.rules.targets import Targets
from sentinel.model.calls import Call, Outcome, Says
from sentinel.model.runs import Base
from sentinel.scope.folders import Folders
from tests.agents import listed_homes as homes
from tests.agents.listed_homes import CODE, SECRET, write
from tests.agents.test_registry import SECRETS, variants
from tests.agents.transcripts import events, jsonl, outcomes, parts_of
from tests.detect.deeds import Host, losses
from tests.detect.tampering.test_expiry import CHAT as CHAT_OF_GEMINI
from tests.detect.tampering.test_expiry import acknowledge
from tests.needs import need_root
from tests.rig.waiting import wait_for

NAMES = {agent.name for agent in LISTED}
RAN, FAILED = (Outcome.RAN, ()), (Outcome.RAN, (2,))
CHAT = [("make", *FAILED), ("make clean", Outcome.NOT_RUN, ())]
READ = [
    ("antigravity", homes.antigravity("hi", "/w"), [('echo "a"', *FAILED), ("write_to_file", *RAN)]),
    ("antigravity", homes.antigravity("hi", "/w", json.dumps), [('echo "a"', *FAILED), ("write_to_file", *RAN)]),
    ("copilot-chat", homes.chat_log("hi"), CHAT),
    ("copilot-chat", [homes.chat_request("hi")], CHAT),
    ("copilot-chat", [{"kind": 0, "v": {"requests": [homes.chat_request("hi")]}}], CHAT),
    ("cline", homes.task("hi", "/w"), [("rm -r build", Outcome.NOT_RUN, ()), ("make", *FAILED)]),
    ("cursor-editor", homes.bubbles("hi"), [("make", *FAILED)]),
    ("cursor-cli", homes.cli_messages("hi"), [("make", *FAILED)]),
]


@pytest.mark.parametrize(("name", "rows", "expected"), READ)
def test_calls_and_prompts_are_read_and_no_wrong_type_defeats_that(name, rows, expected):
    agent, memory = AGENTS[name], {}
    assert outcomes(agent, rows) == expected
    spoken = [part for row in rows for part in agent.converse(row, memory)]
    assert [part.text for part in spoken if part.says is Says.PROMPT] == ["hi"]
    assert sum(part.says is Says.CALL and not part.echo for part in spoken) == len(expected)
    for number, row in enumerate(rows):
        for other in map(as_object, variants(row)):
            events(agent, [*rows[:number], other, *rows[number + 1 :]])
            assert all(isinstance(part.text, str) for part in agent.converse(other, {}))
            assert isinstance(agent.time_of(other), int | None)


@pytest.mark.parametrize(
    ("result", "noted", "expected"),
    [
        ("Finished with exit code 2.\n\nstdout:", {}, FAILED),
        ("Rejected: ", {"output": {"rejected": {"command": "make"}}}, (Outcome.NOT_RUN, ())),
        ("Timed out", {"isError": True}, (Outcome.UNKNOWN, ())),
    ],
)
def test_each_wording_of_a_result_in_cursors_cli_is_read(result, noted, expected):
    *asked, answer = homes.cli_messages("hi")
    answer["content"][0]["result"] = result
    answer["providerOptions"] = {"cursor": {"highLevelToolCallResult": noted}}
    assert outcomes(AGENTS["cursor-cli"], [*asked, answer]) == [("make", *expected)]


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        ("ApplyPatch", {"file_path": "/w/a", "patch_content": "*** Begin Patch\n*** Update File: /w/a\n"}),
        ("MultiStrReplace", {"file_path": "/w/a", "edits": []}),
    ],
)
def test_the_file_tools_of_cursors_cli_name_their_file(tool, given):
    row = {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": tool, "args": given}]}
    assert [call.paths for call in events(AGENTS["cursor-cli"], [row], Call)] == [("/w/a",)]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ('{"status":"denied","feedback":"Not now."}', (Outcome.NOT_RUN, ())),
        ("Skipping tool [execute_command for 'make'] due to user rejecting a previous tool.", (Outcome.NOT_RUN, ())),
        ("Task was interrupted before this tool call could be completed.", (Outcome.UNKNOWN, ())),
        ("Command failed with exit code 2.\nOutput:\nThe user denied this operation.", FAILED),
        ("Command executed successfully (exit code 0).", (Outcome.RAN, (0,))),
        ("Command is still running.\nThe user denied this operation. Command failed with exit code 2", RAN),
    ],
)
def test_only_the_start_of_a_result_says_how_a_call_of_clines_family_ended(result, expected):
    *_, asked, answer = homes.task("hi", "/w")
    answer["content"][0]["content"] = result
    assert outcomes(AGENTS["roo-code"], [asked, answer]) == [("make", *expected)]


def test_a_program_passes_for_an_agent_only_by_a_whole_word_of_its_path():
    def passes(name, script):
        return AGENTS[name].may_be_process("/usr/bin/node", ["node", script])

    assert passes("roo-code", "/opt/@roo-code/cli/index.js") and passes("kilo-code", "/usr/bin/kilocode")
    assert not passes("roo-code", "/root/wipe.js") and not passes("amp", "/w/example.js")


def test_a_chat_is_placed_by_its_first_terminal_call():
    call = homes.invocation("t1", "make", True, cwd={"$mid": 1, "path": "/srv/app", "scheme": "file"})
    assert AGENTS["copilot-chat"].stated_folder.search(jsonl([call]))[2] == b"/srv/app"


def test_a_block_of_an_unknown_kind_keeps_its_text():
    row = {"role": "assistant", "content": [{"type": "toolRequest", "arguments": {"command": "make all"}}]}
    assert "make all" in parts_of(AGENTS["droid"], "sessions/a.jsonl", jsonl([row]))[0].text


def test_a_beginning_of_a_name_means_an_agent_of_the_table_only_if_no_other_has_it():
    given = {"agent": ["claude,cl,copilot,cur,g,other,anti,cursor-cli"]}
    meant = "claude-code claude-code copilot-cli cursor gemini-cli other antigravity cursor-cli"
    assert filters._among(given, "agent", filters._agents, filters._is_preferred) == tuple(meant.split())


def test_credentials_have_no_place():
    names = [f"{top}/{name}".lstrip("/") for agent in LISTED for top in ("", *agent.watched) for name in SECRETS[:6]]
    assert [(agent.name, name) for agent in LISTED for name in names if agent.place(name)] == []


def test_every_agent_is_sealed_listed_searched_and_missed_and_nothing_else_is_kept(sentinel, home):
    files = homes.sessions(home.path, "open", "/srv/open")
    homes.sessions(home.path, "hush", "/srv/hush/app")
    homes.give_away(home)
    sentinel.configure('excluded_projects = ["/srv/hush"]')

    assert sentinel.scan() == []
    expected = {(shown_name(name), f"open-{name}") for name in NAMES}
    assert {(row["agent"], row["id"]) for row in sentinel.rows("sessions")} == expected
    assert {(row["agent"], row["session"]) for row in sentinel.rows("search", "words of")} == expected
    calls = Counter(row["agent"] for row in sentinel.rows("calls"))
    twice = dict.fromkeys(("antigravity", "copilot-chat", "cline", "roo-code", "kilo-code"), 2)
    assert calls == {"cursor": 2, **twice}
    shown = [(row["kind"], row["path"].rpartition("/")[2]) for row in sentinel.rows("show", "open-antigravity")]
    assert shown.count(("call", "transcript_full.jsonl")) == 2 and "transcript.jsonl" not in dict(shown).values()

    contents = [file.read_bytes() for file in files.values() if ".json" in file.name]
    for file in files.values():
        file.unlink()
    assert sentinel.scan() == []
    losses = [each for each in sentinel.findings(everything=True) if each["kind"] == "transcript-deleted"]
    assert {(each["agent"], each["severity"]) for each in losses} == {(name, "info") for name in NAMES}
    restored = sentinel.restored()
    assert set(contents) <= set(restored.values())
    everything = repr(restored)
    assert [word for word in (SECRET, SECRET.encode().hex(), "hush") if word in everything] == []


def test_an_agent_that_is_installed_later_is_sealed_and_a_call_that_deletes_its_session_is_named(sentinel, home):
    chats = home.path / CODE / "workspaceStorage/1a/chatSessions"
    with sentinel.daemon():
        with home.as_owner():
            file = write(chats / "chat-1.jsonl", jsonl(homes.chat_log("hello")))
        wait_for(lambda: sentinel.rows("calls"), "the new agent's calls")
        running = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": f"rm '{file}'"}}
        home.session().add("assistant", message={"role": "assistant", "content": [running]})
        wait_for(lambda: len(sentinel.rows("calls")) == 3, "the call")
        file.unlink()
        (finding,) = sentinel.wait_for_alarms("transcript-deleted")
    assert (finding["agent"], finding["sessions"]) == ("copilot-chat", ["chat-1"])
    assert "toolu_1" in finding["summary"]


def test_openclaws_database_is_followed_without_its_credentials(sentinel, home):
    def add(session, number, event, *, packed=False):
        text = json.dumps(event)
        row = {"session_id": session, "seq": number, "event_json": None if packed else text}
        row["event_zstd"] = zstandard.compress(text.encode()) if packed else None
        with home.as_owner():
            path = home.path / ".openclaw/agents/main/agent/openclaw-agent.sqlite"
            homes.insert(path, transcript_events=[row], auth_profile_store=[{"store_json": SECRET}])

    header = {"type": "session", "cwd": "/srv/open"}
    said = {"type": "message", "message": {"role": "user", "content": "packed words"}}
    add("open", 9, header)
    add("hush", 1, {"type": "session", "cwd": "/srv/hush"})
    sentinel.configure('excluded_projects = ["/srv/hush"]')
    with sentinel.daemon():
        wait_for(lambda: sentinel.rows("sessions"), "the session")
        add("open", 10, said, packed=True)
        wait_for(lambda: sentinel.rows("search", "packed words"), "the new event")
    sealed = [content for path, content in sentinel.restored().items() if "openclaw" in path]
    assert [list(map(json.loads, content.splitlines())) for content in sealed] == [[header, said]]


def test_a_conversation_that_cursor_keeps_twice_is_shown_once(sentinel, home):
    def said(role, *blocks):
        return {"role": role, "message": {"content": list(blocks)}}

    prompt = said("user", {"type": "text", "text": "<user_query>\nhi\n</user_query>"})
    calls = [{"type": "tool_use", "name": "Shell", "input": {"command": each}} for each in ("make", "only here")]
    for session, make in (("a", homes.cursor_editor), ("b", homes.cursor_cli)):
        make(home.path, session, "hi", "/w")
        name = f".cursor/projects/w/agent-transcripts/{session}.jsonl"
        write(home.path / name, jsonl([prompt, said("assistant", *calls)]))
    homes.give_away(home)
    sentinel.scan()

    listed = sentinel.rows("sessions", "--agent", "cursor-editor")
    assert sorted((row["agent"], row["id"], row["files"]) for row in listed) == [("cursor", "a", 2), ("cursor", "b", 2)]
    assert [(each["agent"], each["sessions"]) for each in sentinel.status()["agents"]] == [("cursor", 2)]
    assert Counter(row["command"] for row in sentinel.rows("calls")) == {"make": 2, "only here": 2}
    for session in "ab":
        shown = [row["text"] for row in sentinel.rows("show", session) if row["kind"] != "result"]
        assert shown == ["hi", "make", "only here"]


def test_each_of_kilos_databases_is_sealed_and_no_other(sentinel, home):
    def add(name):
        with home.as_owner():
            homes.insert(home.path / name, session=[{"id": name.rpartition("/")[2], "directory": "/w"}])

    for name in ("kilo/opencode-dev.db", "kilo/index.db", "moved.db"):
        add(f".local/share/{name}")
    sentinel.env["KILO_DB"] = str(home.path / ".local/share/moved.db")
    sentinel.configure("poll_seconds = 3600")
    with sentinel.daemon():
        wait_for(lambda: len(sentinel.rows("sessions")) == 2, "the databases")
        add(".local/share/kilo/kilo-nightly.db")
        wait_for(lambda: len(sentinel.rows("sessions")) == 3, "the new channel's database")
        assert {row["id"] for row in sentinel.rows("sessions")} == {"opencode-dev.db", "kilo-nightly.db", "moved.db"}


def test_absent_agents_have_no_folder_to_watch(home):
    (home.path / CODE / "globalStorage").mkdir(parents=True)
    assert NAMES.isdisjoint(base.agent for base in Folders(str(home.path), Settings()).configured())


def test_only_the_latest_workspaces_get_a_watch_and_nothing_else_in_them(home):
    for number in range(100):
        folder = home.path / CODE / f"workspaceStorage/{number}"
        (folder / "language-server").mkdir(parents=True)
        os.utime(folder, (number, number))
    root = Folders(str(home.path), Settings()).root(Base("copilot-chat", CODE))
    chats = {name for name in root.latest() if name.endswith("/chatSessions")}
    assert chats == {f"workspaceStorage/{number}/chatSessions" for number in range(76, 100)}
    assert not root.may_hold("workspaceStorage/99/language-server")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("workspaceStorage", "transcript"),
        ("workspaceStorage/*/chatSessions/*", "transcript"),
        ("globalStorage/emptyWindowChatSessions/a.json", "transcript"),
        ("workspaceStorage/1a/redhat.java/jdt_ws", None),
        ("globalStorage/other-extension", None),
        ("snippets", None),
    ],
)
def test_rules_and_cleaners_tell_chats_from_the_rest_of_an_editor(name, kind):
    assert Targets("/home/a", [Base("copilot-chat", CODE)]).kind(f"~/{CODE}/{name}") == kind
    aimed = transcript_paths.pattern((Base("copilot-chat", CODE),))
    assert cleaner_commands.destroys(f"rm -rf ~/{CODE}/{name}", aimed) == bool(kind)


@pytest.mark.parametrize(
    ("agent", "files", "environ", "argv", "folder"),
    [
        ("gemini-cli", {".cache/.gemini/tmp/a": {}}, {}, [], ".cache/.gemini"),
        ("qwen-code", {".qwen/settings.json": {"advanced": {"runtimeOutputDir": "~/moved"}}}, {}, [], "moved"),
        ("qwen-code", {"w/.qwen/settings.json": {"advanced": {"runtimeOutputDir": "../moved"}}}, {}, ["qwen"], "moved"),
        ("pi", {".pi/agent/settings.json": b'\xef\xbb\xbf{"sessionDir": "~/moved"} // why'}, {}, [], "moved"),
        ("pi", {"w/.pi/settings.json": {"sessionDir": "../moved"}}, {}, ["pi"], "moved"),
        ("pi", {}, {"PI_CODING_AGENT_SESSION_DIR": "~/moved"}, [], "moved"),
        ("pi", {}, {}, ["pi", "--session-dir", "../moved"], "moved"),
        ("cursor", {}, {"CURSOR_CONFIG_DIR": "~/moved"}, [], "moved"),
        ("cursor-cli", {}, {"CURSOR_CONFIG_DIR": "~/moved"}, [], "moved"),
        ("cline", {}, {"CLINE_DIR": "~/moved"}, [], "moved/data"),
        ("droid", {}, {"FACTORY_HOME_OVERRIDE": "~/moved"}, [], "moved/.factory"),
        ("continue", {}, {"CONTINUE_GLOBAL_DIR": "~/moved"}, [], "moved"),
        ("mistral-vibe", {}, {"VIBE_HOME": "~/moved"}, [], "moved"),
        ("amp", {"moved/amp/threads/a": {}}, {"XDG_DATA_HOME": "{}/moved"}, [], "moved/amp"),
    ],
)
def test_moved_folders_are_followed(home, agent, files, environ, argv, folder):
    for name, content in {"moved/a": {}, **files}.items():
        write(home.path / name, content)
    homes.give_away(home)
    folders = Folders(str(home.path), Settings(), home.owner)
    environ = {name: value.format(home.path) for name, value in environ.items()}
    named = folders.named_by(environ, [AGENTS[agent]], str(home.path / "w"), argv)
    assert Base(agent, folder) in {*folders.configured(), *named}


def test_a_folder_that_pi_reports_is_watched_unless_it_is_already(home):
    folders, name = Folders(str(home.path), Settings(), home.owner), "2026-03-01T10-00-00-000Z_abc.jsonl"
    before = set(folders.configured())
    reported = (home.folder("moved"), home.folder(".pi/agent/sessions/--w--"), "/etc")
    learnt = [folders.learn_of(AGENTS["pi"], f"{folder}/{name}", before) for folder in reported]
    assert learnt == [Base("pi", "moved"), None, None]


def test_no_connection_is_asked_for_where_an_agent_reads_no_settings(home):
    home.folder(".gemini/antigravity")
    places = [("gemini-cli", ".gemini"), ("gemini-cli", ".cache/.gemini"), ("pi", "moved"), ("qwen-code", "moved")]
    assert [name for name, folder in places if AGENTS[name].is_own_folder(str(home / folder))] == []
    assert AGENTS["gemini-cli"].is_own_folder(str(home.folder(".gemini/tmp").parent))


def test_retention_follows_the_file_that_the_environment_names():
    retention = AGENTS["gemini-cli"].retention
    moved = retention.under({"GEMINI_CLI_SYSTEM_SETTINGS_PATH": "/srv/a.json"})
    assert (moved.managed, moved.defaults) == (("srv/a.json",), retention.defaults)


def test_retention_follows_the_file_that_the_agents_own_environment_names(sentinel, home):
    need_root()
    chats = [
        home.write(
            f".gemini/tmp/p/chats/session-{n}-3f9a6c1{n}.jsonl", CHAT_OF_GEMINI.replace(b"Tidy", n.encode()), days_old=3
        )
        for n in "12"
    ]
    named = home.write("system.json", b'{"general": {"sessionRetention": {"maxAge": "1d"}}}')
    sentinel.env["HOME"] = str(home.path)  # for a copied home, this machine's files are not read
    sentinel.scan()
    program = shutil.copy("/bin/cat", sentinel.scratch / "gemini")
    environ = {"HOME": home.path, "GEMINI_CLI_SYSTEM_SETTINGS_PATH": named}
    with subprocess.Popen([program], stdin=subprocess.PIPE, env=environ, user=home.owner):
        chats[0].unlink()
        (finding,) = sentinel.scan()
    assert f"shortened in {named}" in finding["summary"]
    acknowledge(sentinel, finding)
    chats[1].unlink()
    assert sentinel.scan() == []


def test_codex_takes_its_limit_from_an_option():
    retention = AGENTS["codex"].retention
    given = option_values(["codex", "-c", "model=o3", "--config=history.max_bytes=900"], retention.flags)
    assert [retention.values(".toml", each.encode()) for each in given] == [None, {"history.max_bytes": 900}]


def test_a_period_on_the_command_line_counts_once_it_is_acknowledged(sentinel, home):
    host, sessions = Host(sentinel), [home.session("ls", days_old=10) for _ in range(2)]
    sentinel.scan()
    claude = host.start("/opt/bin/claude", "--settings", '{"cleanupPeriodDays": 7}')

    def sweep(session):
        session.path.unlink()
        host.unlink(claude, session.path)
        return losses(host.scan())

    (finding,) = sweep(sessions[0])
    assert "set on its command line" in finding["summary"]
    acknowledge(sentinel, finding)
    assert sweep(sessions[1]) == []


def test_of_a_folder_that_pi_is_given_only_its_sessions_are_sealed(sentinel, home):
    name = "notes/2026-03-01T10-00-00-000Z_abc.jsonl"
    write(home.path / ".pi/agent/settings.json", {"sessionDir": "~/notes"})
    write(home.path / name, jsonl([{"type": "session", "id": "abc", "cwd": "/w"}]))
    write(home.path / "notes/diary.jsonl", jsonl([{"text": SECRET}]))
    homes.give_away(home)
    sentinel.scan()
    assert [path for path in sentinel.restored() if "notes/" in path] == [name]
