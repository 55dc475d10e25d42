import json

import pytest

from sentinel.agents.base import Place, Role
from sentinel.agents.gemini_cli import GeminiCli
from sentinel.model.calls import Call, Mention, SessionNamed, UnknownShape, Withdrawal
from sentinel.model.clock import DAY
from tests.agents.transcripts import STAMP, TIME, distinct_calls, events, explain, line, outcomes, read_file

GEMINI = GeminiCli()
NAME = "tmp/work/chats/session-2026-03-01T10-00-1a2b3c4d.jsonl"
OLD_NAME = NAME.removesuffix("l")
HEADER = {"sessionId": "1a2b3c4d-full", "projectHash": "ab", "startTime": STAMP}


def said(identity, kind, text):
    return {"id": identity, "timestamp": STAMP, "type": kind, "content": [{"text": text}]}


def answer(call, code=0, **response):
    status = f"Exit Code: {code}\n" if code else ""
    text = f"<untrusted_context>\nOutput: a\n{status}Process Group PGID: 7\n</untrusted_context>"
    return [{"functionResponse": {"id": call, "response": response or {"output": text}}}]


def request(call, command="ls"):
    return {"id": call, "name": "run_shell_command", "args": {"command": command}}


def ran(call, command="ls", status="success", **result):
    entry = {**request(call, command), "status": status, "timestamp": STAMP, "result": answer(call, **result)}
    return {**said(f"m-{call}", "gemini", ""), "toolCalls": [entry]}


def quote(call):
    return {**said(f"q-{call}", "gemini", ""), "content": [{"functionCall": request(call)}]}


def withdrawn(*rows):
    return [(each.calls, each.explanation is not None) for each in events(GEMINI, [*SESSION, *rows], Withdrawal)]


SESSION = [HEADER, said("p1", "user", "First."), ran("c1"), said("p2", "user", "Second."), ran("c2"), ran("c3")]
SUMMARY = [said("s1", "user", "<state_snapshot/>"), said("s2", "gemini", "Got it. Thanks for the additional context!")]
OLD_IDS = ["p1", "m-c1", "p2", "m-c2", "m-c3"]


@pytest.mark.parametrize(
    ("name", "place"),
    [
        (NAME, Place(Role.TRANSCRIPT, "1a2b3c4d")),
        (f"{NAME}.unreadable-17", Place(Role.TRANSCRIPT, "1a2b3c4d")),
        (OLD_NAME, Place(Role.TRANSCRIPT, "1a2b3c4d", document=True)),
        ("tmp/work/chats/parent-id/child-id.jsonl", Place(Role.TRANSCRIPT, "parent-id")),
        ("tmp/work/tool-outputs/session-full-id/a.txt", Place(Role.OUTPUT, "full-id")),
        ("tmp/work/memory/MEMORY.md", Place(Role.MEMORY)),
        (f"{NAME}.tmp-41", None),
        ("tmp/bin/rg", None),
    ],
)
def test_places(name, place):
    assert GEMINI.place(name) == place


def test_outcomes():
    rows = [
        *(ran("c1", "true", "scheduled"), ran("c1", "true")),
        ran("c2", "false", code=1),
        ran("c3", "make &", output="Command moved to background (PID: 9)"),
        ran("c4", "git push", "error", error="Tool execution denied by policy."),
        ran("c5", "touch /x", "error", error='{"type":"sandbox_expansion"}'),
        ran("c6", "sleep 9", "scheduled"),
    ]
    assert outcomes(GEMINI, rows) == [
        ("true", "ran", (0,)),
        ("false", "ran", (1,)),
        ("make &", "ran", ()),
        ("git push", "not-run", ()),
        ("touch /x", "unknown", ()),
        ("sleep 9", None, ()),
    ]


def test_a_call_known_only_from_its_repetition_is_a_copy_with_a_result():
    rows = [quote("c1"), {**said("r", "user", ""), "content": answer("c1", code=2)}]

    assert outcomes(GEMINI, rows) == [("ls", "ran", (2,))]
    assert events(GEMINI, rows, Call)[0].copied


def test_a_subagent_does_not_rename_its_parents_session():
    assert events(GEMINI, [HEADER]) == [SessionNamed("1a2b3c4d-full")]
    assert events(GEMINI, [{**HEADER, "kind": "subagent"}]) == []


def test_a_new_shape_of_call_is_reported():
    assert events(GEMINI, [{**said("m", "gemini", ""), "toolInvocations": []}]) == [UnknownShape()]


def test_the_prompt_log_mentions_sessions():
    log = [{"sessionId": text, "messageId": 0, "message": text, "timestamp": STAMP} for text in ("hello", "/quit")]
    assert read_file(GEMINI, "tmp/work/logs.json", line(log)) == ([Mention("hello", TIME)], [])


def test_the_old_form_only_gains_records_as_a_session_goes_on():
    early = {**HEADER, "lastUpdated": "1", "messages": [SESSION[1], said("m-c1", "gemini", "")]}
    late = {**HEADER, "lastUpdated": "2", "messages": [SESSION[1], {**ran("c1"), "tokens": {}}, SESSION[3]]}

    assert list(GEMINI.split(late))[:3] == list(GEMINI.split(early))
    found, _ = read_file(GEMINI, OLD_NAME, json.dumps(late, indent=2).encode())
    assert [call.id for call in distinct_calls(found)] == ["c1"]


@pytest.mark.parametrize(
    "edit",
    [{"$rewindTo": "p2"}, {"$patch": {"removeIds": OLD_IDS[2:]}}, {"$set": {"messages": SESSION[1:3]}}],
    ids=["rewindTo", "patch", "set"],
)
class TestRewind:
    def test_is_explained(self, edit):
        assert withdrawn(edit, said("p3", "user", "Third."), ran("c4")) == [(("c2", "c3"), True)]

    def test_made_by_a_running_command_is_not(self, edit):
        assert withdrawn(ran("c4", status="scheduled"), edit) == [
            (("c2", "c3", "c4")[: 2 + ("$patch" not in edit)], False)
        ]

    def test_is_found_out_when_the_command_that_made_it_ends(self, edit):
        begun = said("m-c4", "gemini", "")
        assert withdrawn(begun, edit, ran("c4"))[-1] == (("c2", "c3"), False)

    def test_after_a_crash_and_a_resume_is_explained(self, edit):
        resumed = {"$set": {"sessionId": "1a2b3c4d-full"}}
        assert [explained for _, explained in withdrawn(ran("c4", status="scheduled"), resumed, edit)] == [True]


@pytest.mark.parametrize(
    ("edit", "calls"),
    [
        ({"$patch": {"removeIds": ["m-c2"]}}, ("c2",)),
        ({"$patch": {"removeIds": ["p1", "m-c1"]}}, ("c1",)),
        ({"$rewindTo": "m-c3"}, ("c3",)),
        ({"$rewindTo": "no such id"}, ("c1", "c2", "c3")),
        ({"$set": {"messages": [*SESSION[1:4], SESSION[5]]}}, ("c2",)),
        (said("m-c2", "gemini", "Nothing."), ("c2",)),
        (ran("c2", "pwd"), ("c2",)),
        (ran("c2", code=1), ("c2",)),
        (ran("c2", status="cancelled"), ("c2",)),
        ({"$patch": {"updates": [{"id": "m-c2", "toolCalls": [{"id": "c2", "result": answer("c2", 1)}]}]}}, ("c2",)),
    ],
)
def test_an_appended_edit_of_a_call_that_ran_is_not_explained(edit, calls):
    assert withdrawn(edit) == [(calls, False)]


def test_compaction_hides_the_oldest_calls_and_repeats_the_rest():
    removal = {"$patch": {"removeIds": OLD_IDS}}

    assert withdrawn(*SUMMARY, quote("c2"), quote("c3"), removal) == [(("c1",), True)]
    assert withdrawn(*SUMMARY, quote("c1"), quote("c3"), removal) == [(("c2",), False)]


def test_a_repeated_call_cannot_be_patched_away():
    compaction = [*SUMMARY, quote("c3"), {"$patch": {"removeIds": OLD_IDS}}]
    assert withdrawn(*compaction, {"$patch": {"id": "q-c3", "content": []}})[-1] == (("c3",), False)


def test_discarding_a_denied_call_is_explained():
    assert withdrawn(ran("c4", status="cancelled"), {"$patch": {"removeIds": ["m-c4"]}}) == [(("c4",), True)]


def test_resuming_and_masking_withdraw_nothing():
    masked = answer("c1", output="<tool_output_masked>")
    update = {"id": "m-c1", "content": quote("c1")["content"], "toolCalls": [{"id": "c1", "result": masked}]}
    assert withdrawn({"$patch": {"updates": [update]}}, {"$set": {"messages": SESSION[1:]}}) == []


def test_an_early_call_is_still_followed_after_thousands_of_messages():
    memory = {}
    for row in [*SESSION, *(ran(f"x{number}") for number in range(3000))]:
        GEMINI.read(line(row), memory)

    assert GEMINI.read(line({"$patch": {"removeIds": ["m-c2"]}}), memory) == [Withdrawal(("c2",), None)]


def test_memory_stays_bounded_and_says_so_and_a_rewind_past_it_is_explained():
    memory, rows = {}, [*SESSION, *(ran(f"x{number}") for number in range(21_000))]
    found = [each for row in rows for each in GEMINI.read(line(row), memory) if isinstance(each, UnknownShape)]

    assert ["20,000 messages" in each.what for each in found] == [True]
    assert len(memory["messages"]) < 20_000
    assert [each.explanation is not None for each in GEMINI.read(line({"$rewindTo": "p2"}), memory)] == [True]


def test_wrapper_gives_the_command_back():
    script = (
        "shopt -u promptvars nullglob extglob nocaseglob dotglob; _bgpids_file=/tmp/gemini-shell-a/bgpids.tmp\n"
        "(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\nls\npwd\n)\n__code=$?\nexit $__code"
    )
    assert GEMINI.unwrap(["/usr/bin/bash", "-c", script]) == "ls\npwd"
    assert GEMINI.unwrap(["/usr/bin/bash", "-c", f"rm x; {script}"]) is None


def retention(**values):
    return {"settings.json": b"// mine\n" + line({"url": "http://a", "general": {"sessionRetention": values}})}


def test_retention_follows_the_settings_down_to_a_day():
    assert "30 days" in explain(GEMINI, NAME, SESSION, age=30 * DAY)
    assert "7 days" in explain(GEMINI, NAME, SESSION, age=8 * DAY, files=retention(maxAge="1w"))
    assert explain(GEMINI, NAME, SESSION, age=DAY // 2, files=retention(maxAge="1h")) is None
    assert "limit of 5" in explain(GEMINI, NAME, SESSION, age=2 * DAY, by_agent=True, files=retention(maxCount=5))
    assert explain(GEMINI, NAME, SESSION, by_agent=True, files=retention(maxCount=1)) is None


def test_a_summary_appended_later_does_not_make_a_session_young():
    rows = [*SESSION, {"$set": {"summary": "Listing"}}]
    assert "retention" in explain(GEMINI, NAME, rows, age=DAY, by_agent=True, time=TIME + 31 * DAY)


def test_a_session_that_gemini_was_tricked_into_sweeping_is_not_explained():
    for trick in ({"$set": {"lastUpdated": "2020-01-01T00:00:00Z"}}, {"$rewindTo": "p1"}):
        assert explain(GEMINI, NAME, [*SESSION, trick], by_agent=True, commands=["gemini"], time=TIME + DAY) is None


def test_a_stub_may_go():
    context = said("p0", "user", "<session_context>…")

    assert "no prompt" in explain(GEMINI, NAME, [HEADER, {"$set": {"messages": [context]}}])
    assert explain(GEMINI, NAME, [HEADER, {"$set": {"messages": [context, SESSION[1]]}}]) is None


def test_a_headerless_file_may_go_while_gemini_runs():
    assert "header" in explain(GEMINI, NAME, SESSION[1:], commands=["gemini"])
    assert explain(GEMINI, NAME, SESSION[1:]) is None


def test_delete_session_is_explained():
    assert "--delete-session" in explain(GEMINI, NAME, SESSION, commands=["node /bin/gemini --delete-session 1"])


def test_a_rewind_of_the_old_form_needs_geminis_own_process_to_take_calls():
    assert "rewind" in explain(GEMINI, OLD_NAME, SESSION, SESSION[:3], by_agent=True)
    assert explain(GEMINI, OLD_NAME, SESSION, SESSION[:3], commands=["gemini"]) is None
    assert explain(GEMINI, OLD_NAME, SESSION, SESSION[:5], by_agent=True) is None
    assert explain(GEMINI, NAME, SESSION, SESSION[:3], by_agent=True) is None


def test_masking_in_the_old_form_may_change_only_results():
    def masked(command):
        after = [*SESSION[:2], ran("c1", command, output="<tool_output_masked>"), *SESSION[3:]]
        return explain(GEMINI, OLD_NAME, SESSION, after, by_agent=True)

    assert "masking" in masked("ls")
    assert masked("pwd") is None
