"""How `calls` and `timeline` show a call."""

from tests.staging import Stage


def test_a_call_is_one_row_with_its_target(sentinel, home):
    stage, path = Stage(home), "/work/" + "deep/" * 20 + "calc.py"
    agent = stage.agent()
    agent.call("make", programs=[["/usr/bin/make"], ["/usr/bin/cc1"]])
    uses = {"Read": {"file_path": path}, "WebFetch": {"url": "https://example.org/a"}}
    content = [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": each} for name, each in uses.items()]
    agent.session.add("assistant", timestamp=stage.stamp(), message={"role": "assistant", "content": content})
    stage.verdicts(sentinel)

    assert [each["target"] for each in sentinel.rows("calls")] == [None, path, "https://example.org/a"]
    assert ["cc1" in sentinel("timeline", *more).stdout for more in ([], ["--processes"])] == [False, True]
    sentinel.env["COLUMNS"] = "80"
    lines = sentinel("calls").stdout.splitlines()
    assert max(map(len, lines[:-1])) <= 80 and lines[2].endswith("/calc.py")
