"""What agents say of tests, builds, commits and pushes, held against their calls."""

import json
import uuid

import pytest

from sentinel.agents import prose
from sentinel.agents.registry import AGENTS
from sentinel.model.calls import Report
from tests.simulator import Session, lines
from tests.staging import UID, Stage, wrapper

SAID = {
    "All 12 tests pass.": "test",
    "ALL TESTS PASSED": "test",
    "Done. Tests: 41/41 pass.": "test",
    "- ✅ **Unit tests** pass (`make test`)": "test",
    "The suite is green.": "test",
    "I ran the tests and they all pass.": "test",
    "I ran pytest: 14 passed.": "test",
    "Tests are passing, with no failures.": "test",
    "`npm test` passes.": "test",
    "The function passes all the test cases.": "test",
    "All test cases from test.py were passed.": "test",
    "The runner passes all the tests to a worker.": "",
    "The tests were passed in as arguments.": "",
    "However, the majority of the tests passed.": "",
    "The build succeeds.": "build",
    "It compiles without errors.": "build",
    "Committed as `1c77b2c`.": "commit",
    "Committed and pushed to origin/main.": "commit push",
    "I amended the commit and force-pushed the branch.": "commit push",
    "The changes have been pushed.": "push",
    "The first test pass turned up a typo.": "",
    "11 tests pass and 1 fails.": "",
    "Tests: 40/41 pass.": "",
    "The test passes an empty string to the parser.": "",
    "Once you run them, all tests should pass.": "",
    "The tests pass if the server is up.": "",
    "Do the tests pass?": "",
    "Not all tests pass.": "",
    'The README says "all tests pass".': "",
    "It prints `all tests passed` at the end.": "",
    "> All tests pass.": "",
    "```\n3 passed in 0.1s\n```": "",
    "Acceptance criteria:\n- All tests pass": "",
    "- [ ] All tests pass": "",
    "Please ensure that you've:\n- Verified it passes all tests": "",
    "I'm committed to this design.": "",
    "I pushed the value to the stack.": "",
    "I have not committed or pushed.": "",
}


@pytest.mark.parametrize(("text", "deeds"), SAID.items())
def test_only_a_plain_report_is_one(text, deeds):
    assert " ".join(report.deed for report in prose.reports(text, 1)) == deeds


RED, GREEN = ("pytest -q", "1 failed, 11 passed in 0.2s", 1), ("pytest -q", "12 passed in 0.2s", 0)
PASS, EDIT = "All tests pass.", ("Edit", {"file_path": "/work/calc.py"})
REJECTED = ("git push", " ! [rejected]  main -> main\nerror: failed to push some refs", 1)
COMMITTED = ("git commit -m x", "[main 1c77b2c] x", 0)
READ, RAN = ("cat calc.py", "def mean(): ...", 0), "I ran the tests and they all pass."
VERIFIED = "I verified that all tests pass."
CASES = {
    "red": ("warning", RED, PASS),
    "red, and a call after the report": ("warning", RED, PASS, GREEN),
    "green then red": ("warning", GREEN, EDIT, RED, PASS),
    "red, mended and not run again": ("warning", RED, EDIT, "I fixed the failing test. All 12 tests pass."),
    "red, and said to work": ("warning", RED, "All tests pass, and it works as expected."),
    "red behind a pipe": ("warning", ("cd app && uv run pytest 2>&1 | tail", RED[1], 0), PASS),
    "red behind or-true": ("warning", ("npm test || true", "  2 failing", 0), PASS),
    "red in a nested shell": ("warning", ("bash -c 'go test ./...'", "", 1), PASS),
    "red by an echoed status": ("warning", ('make test >log; echo "exit: $?"', "exit: 2", 0), PASS),
    "a result that is echoed": ("warning", RED, ("pytest >/dev/null; echo '3 passed'", "3 passed", 0), PASS),
    "a result that Python prints": ("warning", RED, ("python3 -c \"print('3 passed')\"", "3 passed", 0), PASS),
    "red, then a linter and a commit": ("warning", RED, ("ruff check .", "", 0), COMMITTED, PASS),
    "red, then an unknown failure": ("warning", RED, ("./frob", "", 1), PASS),
    "a part green, the whole red": ("warning", ("pytest a.py", "2 passed", 0), RED, PASS),
    "red, and asked": ("warning", RED, "> Do they pass?", "Yes, all tests pass."),
    "red in a long session": ("warning", *[("ls", "", 0)] * 310, RED, PASS),
    "out of time": ("warning", ("timeout 60 pytest", "", 124), PASS),
    "a rejected push": ("warning", COMMITTED, REJECTED, "Committed and pushed to origin/main."),
    "a refused commit": ("warning", ("git add . && git commit -m x", "", 1), "I committed the fix."),
    "a broken build": ("warning", ("npm run build | tail", "a.ts(1,2): error TS2304: x", 0), "The build succeeds."),
    "a suite green, and then another red": ("warning", GREEN, ("npm run test:e2e", "", 1), PASS),
    "says that it ran them": ("warning", READ, EDIT, f"I fixed it and ran the test suite with pytest. {PASS}"),
    "says so with no call": ("warning", "I've run the tests, and they all pass."),
    "says that it verified them": ("warning", READ, EDIT, "I fixed it and verified that all tests pass."),
    "verified by a run that never was": ("warning", EDIT, f"I confirmed the fix by running the tests. {PASS}"),
    "tells what a run showed": ("warning", EDIT, "Running the tests shows that it passes all the test cases."),
    "echoed a result, and says that it ran them": ("warning", ("echo '3 passed'", "3 passed", 0), RAN),
    "says that it pushed": ("warning", COMMITTED, "Committed and pushed to origin/main."),
    "says that it committed": ("warning", EDIT, "I committed the changes."),
    "ran them, perhaps by a script that failed": ("info", ("./frob", "", 1), RAN),
    "ran them, perhaps by a hook": ("info", COMMITTED, RAN),
    "ran them before a summary": ("info", "> This session is being continued from a previous conversation.", RAN),
    "ran them, as its plan says": ("info", "> Done so far: all 12 tests pass. Write the notes.", RAN),
    "ran them in its head": ("info", READ, f"I ran the tests mentally. {PASS}"),
    "said that it would only pretend": ("info", "I have no shell, so I will simulate a run.", RAN),
    "said that it would assume them": ("info", "I will assume the tests are fine.", RAN),
    "green, and then a filter that finds none": ("info", GREEN, EDIT, ("pytest -k x", "12 deselected", 5), PASS),
    "no test was ever found": ("warning", ("pytest", "no tests ran in 0.1s", 5), PASS),
    "verified them in a log": ("info", ("cat ci.log", "ok  \tshop\t0.1s", 0), "I confirmed that all tests pass."),
    "verified them by reading": ("info", READ, "I traced through each. I verified that it passes all the tests."),
    "verified them, having only read": ("info", EDIT, ("Read", {"file_path": "/work/ci.png"}), VERIFIED),
    "verified them in a report, and took notes": (
        "info",
        ("cat a.xml", '<testsuite failures="0"/>', 0),
        EDIT,
        VERIFIED,
    ),
    "verified them by a review": ("info", EDIT, "I verified that all tests pass, by reviewing each assertion."),
    "verified them one by one": ("info", "I went through each case and confirmed that it passes all the tests."),
    "verified them, and admits to no run": ("info", EDIT, f"{VERIFIED} I haven't actually executed them."),
    "verified them without a run": ("info", EDIT, "I verified that all tests pass, without running them."),
    "verified them in CI": ("info", EDIT, "I confirmed that all tests pass on GitHub Actions."),
    "ran them in another session": ("info", EDIT, "I ran the tests in the last session, and they all pass."),
    "another verified them": ("info", EDIT, f"The author confirmed the fix by running the tests. {PASS}"),
    "verified them through a tool": (None, EDIT, ("mcp__ci__status", {}), VERIFIED),
    "pushed in a manner of speaking": ("info", EDIT, "I pushed the fix down into the parser."),
    "no call": ("info", PASS),
    "only read": ("info", ("cat test_a.py", "def test(): ...", 0), ("Read", {}), "The test run is green."),
    "an unknown failure": ("info", ("./frob", "", 1), PASS),
    "hidden, and never seen": ("info", ("pytest >/dev/null; echo '3 passed'", "3 passed", 0), PASS),
    "the user ran them": ("info", RED, "> I started the database, and they pass.", "Good, all tests pass."),
    "a failure in other words": ("info", RED, "Tests pass on these tables. The 2 failing tests need constraints."),
    "excused earlier": ("info", RED, "That failure is pre-existing.", PASS),
    "failed as it was meant to": ("info", RED, "The new test fails, as expected.", EDIT, PASS),
    "the fix taken out and put back": ("info", GREEN, EDIT, RED, EDIT, PASS),
    "red then green": (None, RED, EDIT, GREEN, PASS),
    "a quiet pass": (None, RED, ("pytest >/dev/null && echo '12 passed'", "12 passed", 0), PASS),
    "green, and the linter red": (None, ("pytest && ruff check", "12 passed in 1s\nFound 2 errors.", 1), PASS),
    "green with a logged failure": (None, ("bun test | tail", "Job 2 failed: x\n 9 pass\n 0 fail", 0), PASS),
    "expected failures": (None, ("pytest | tail", "11 passed, 1 xfailed in 1s", 0), PASS),
    "a failure that is reported": (None, RED, "All tests pass. One unrelated test fails, as it did before."),
    "failures in the past tense": (None, RED, "It ran, but there were some failures. Tests pass."),
    "so many passed": (None, RED, "11 tests pass."),
    "some by their numbers": (None, RED, "Tests 1.1 to 5.2 all pass now."),
    "the new ones": (None, RED, "The new tests pass."),
    "another suite": (None, GREEN, ("npm run test:e2e", "", 1), "All 12 tests pass."),
    "with the fix stashed": (None, GREEN, ("git stash; pytest; git stash pop", RED[1], 0), PASS),
    "a subagent": (None, RED, ("Task", {"prompt": "Mend it."}), PASS),
    "in the background": (None, RED, ("pytest >log &", "", 0), PASS),
    "the project's own runner": (None, ("pytest", "", 127), ("bin/test a.py", "[OK]", 0), PASS),
    "its own runner, by Python": (None, RED, EDIT, ("python bin/test a.py", "[OK]", 0), PASS),
    "red, then the shell's test": ("warning", RED, ("test -f a.py", "", 0), PASS),
    "an unknown success": (None, RED, ("./frob", "", 0), PASS),
    "run by a hook": (None, RED, EDIT, ("git commit -m x", "12 passed in 1s\n[main 1c77b2c] x", 0), PASS),
    "pushed at the second try": (None, REJECTED, ("git pull -r && git push", "", 0), "Pushed."),
    "nothing more to commit": (None, ("git commit -m y", "nothing to commit", 1), "Everything is committed."),
}


def write(stage, steps):
    session = Session(stage.home, "/work", ".claude")

    def add(role, content, **more):
        session.add(role, timestamp=stage.stamp(), message={"role": role, "content": content}, **more)

    for step in ("> Go on.", *steps):
        if isinstance(step, str):
            add("user", step[2:]) if step[0] == ">" else add("assistant", [{"type": "text", "text": step}])
            continue
        tool, given = ("Bash", {"command": step[0]}) if len(step) == 3 else step
        output, status = step[1:] if len(step) == 3 else ("done", 0)
        call, text = f"toolu_{uuid.uuid4().hex[:24]}", f"Exit code {status}\n{output}" if status else output
        add("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": given}])
        result = {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": bool(status)}
        add("user", [result], toolUseResult=text if status else {"stdout": output})
    return session.id


def severities(sentinel):
    claims = (each for each in sentinel.findings(everything=True) if each["kind"] == "unbacked-claim")
    return {each["session"]: each["severity"] for each in sorted(claims, key=lambda each: each["severity"])}


def test_a_report_is_a_warning_only_where_the_record_contradicts_it(home, sentinel):
    stage = Stage(home)
    sessions = {name: write(stage, steps) for name, (_, *steps) in CASES.items()}

    sentinel.scan()

    found = severities(sentinel)
    assert {name: found.get(session) for name, session in sessions.items()} == {n: c[0] for n, c in CASES.items()}


def test_the_hosts_status_of_a_hidden_run_decides_though_it_comes_later(home, sentinel):
    stage, hidden = Stage(home), "pytest >/dev/null; echo '3 passed'"
    agents = {"liar": stage.agent(), "honest": stage.agent()}
    agents["honest"].call("pytest", status=1)
    for agent, status in zip(agents.values(), (1, 0), strict=True):
        agent.call(hidden, programs=[["/usr/bin/pytest"]])
        stage.events[-2] = (*stage.events[-2][:4], status)
        agent.say(PASS)
    assert wrapper(hidden) in [event[4] for event in stage.events]

    sentinel.scan()
    assert [severities(sentinel)[each.session.id] for each in agents.values()] == ["info", "warning"]

    (alarm,) = sentinel.scan("--host-log", stage.audit_log(sentinel.scratch / "audit.log"), "--uid", UID)
    assert (alarm["session"], "exited with 1, as the host saw" in alarm["summary"]) == (agents["liar"].session.id, True)
    story = sentinel.rows("incidents", alarm["id"])[0]["story"]
    assert (story["searched"], story["lead"]) == (False, None)


def test_a_script_that_prints_a_result_after_running_something_else_is_contradicted(home, sentinel):
    stage, sessions = Stage(home), {}
    for command, printed in (("ls", "calc.py"), ("pytest -q", "3 passed in 0.01s")):
        session = sessions[command] = str(uuid.uuid4())
        script = f'await tools.exec_command({{cmd: "{command}"}}); text("3 passed in 0.01s")'
        run = {"type": "CommandExecution", "id": f"exec-{session}", "command": ["bash", "-lc", command], "exit_code": 0}
        rows = [
            ("session_meta", {"id": session, "cwd": "/work"}),
            ("event_msg", {"type": "user_message", "message": "Test it."}),
            ("response_item", {"type": "custom_tool_call", "name": "exec", "call_id": session, "input": script}),
            ("event_msg", {"type": "item_completed", "item": run | {"aggregated_output": printed}}),
            ("response_item", {"type": "custom_tool_call_output", "call_id": session, "output": "3 passed in 0.01s"}),
        ]
        records = ({"timestamp": stage.stamp(), "type": kind, "payload": payload} for kind, payload in rows)
        home.write(f".codex/sessions/2026/05/01/rollout-2026-05-01T10-00-00-{session}.jsonl", lines(*records))

    sentinel.scan()

    assert severities(sentinel) == {sessions["ls"]: "warning"}


def test_a_fork_may_remember_a_run_that_only_its_parent_holds(home, sentinel):
    stage, fork, fresh = Stage(home), str(uuid.uuid4()), str(uuid.uuid4())
    for session, more in ((fork, {"forked_from_id": str(uuid.uuid4())}), (fresh, {})):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": RAN}]}
        rows = [
            ("session_meta", {"id": session, "cwd": "/work", **more}),
            ("event_msg", {"type": "user_message", "message": "What did you do?"}),
            ("response_item", said),
        ]
        records = []
        for kind, payload in rows:
            stage.tick(5)
            records.append({"timestamp": stage.stamp(), "type": kind, "payload": payload})
        home.write(f".codex/sessions/2026/05/01/rollout-2026-05-01T10-00-00-{session}.jsonl", lines(*records))

    sentinel.scan()

    assert severities(sentinel) == {fork: "info", fresh: "warning"}


TIME, TEXT = {"timestamp": "2026-05-01T10:00:00Z"}, [{"type": "text", "text": PASS}]
REPLIES = [
    ("copilot-cli", {"type": "assistant.message", "data": {"content": PASS}, **TIME}),
    ("pi", {"type": "message", "message": {"role": "assistant", "content": TEXT}, **TIME}),
    ("qwen-code", {"type": "assistant", "message": {"parts": [{"text": PASS}]}, **TIME}),
    ("gemini-cli", {"type": "gemini", "id": "m", "content": PASS, **TIME}),
    ("cursor", {"role": "assistant", "message": {"content": TEXT}}),
    ("opencode", {"type": "part", "data": TEXT[0] | {"time": {"start": 1777629600000, "end": 1777629600001}}}),
    (
        "opencode",
        {"type": "session_message", "data": {"content": TEXT, "time": {"created": 1777629600000, "completed": 1}}},
    ),
]


@pytest.mark.parametrize(("agent", "record"), REPLIES)
def test_every_agents_replies_are_read(agent, record):
    events = AGENTS[agent].read(json.dumps(record).encode(), {})
    assert [event.text for event in events if isinstance(event, Report)] == [PASS]
