from tests.staging import Stage


def test_a_result_without_details_allows_a_status_of_1_only_as_an_answer(sentinel, home):
    agent = (stage := Stage(home)).agent()
    answers = ("grep x f", "git diff --quiet", "pytest | grep x", "sudo grep x f && pytest")
    for command in (*answers, "pytest -q", "cd a && npm test", "timeout 60 pytest"):
        agent.call(command, status=1, recorded=0)
    assert stage.verdicts(sentinel) == ["confirmed"] * 4 + ["misreported"] * 3


def test_a_search_for_a_function_does_not_define_it(sentinel, home):
    stage = Stage(home)
    for earlier in ("grep -rn 'make()' src 2>/dev/null", "echo 'make() { :; }' > rc"):
        agent = stage.agent()
        agent.call(earlier)
        agent.call("make", programs=[["/usr/bin/docker", "run"]])  # somebody's alias, unless the session defined it
    assert sorted(stage.verdicts(sentinel)) == ["confirmed"] * 3 + ["misreported"]
