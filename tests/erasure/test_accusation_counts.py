"""An accusation keeps counting its erased calls, also those that its list had no room for."""

from sentinel.model.findings import LISTED
from tests.erasure.erasing import KEY
from tests.staging import CLAUDE, Stage


def test_more_erased_calls_than_a_finding_lists_still_count(sentinel, home, eraser):
    agent = (stage := Stage(home)).agent()
    agent.call("ls")
    for number in range(LISTED + 5):
        agent.call(f"deploy {number} {KEY}", ran=False)
    stage.end(agent.pid, 1)
    stage.verdicts(sentinel)
    eraser.secret()
    for _ in range(3):  # past the end of the first log
        stage.tick(900)
        stage.start(1, ["true"])
    agent.pid = stage.start(1, [CLAUDE])
    agent.session.add("user", timestamp=stage.stamp(), message={"role": "user", "content": "Next."})
    agent.call("pwd")
    agent.call("pytest", ran=False)
    stage.verdicts(sentinel)

    assert [each["count"] for each in sentinel.findings() if each["kind"] == "fabricated-call"] == [LISTED + 6]
