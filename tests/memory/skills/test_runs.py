import pytest

from sentinel.memory.skills import commands
from sentinel.memory.skills.verification_runs import run_of
from sentinel.model.session_steps import Ran

PASSED = "3 passed in 0.01s"


def run(command, output=PASSED, status=0, cwd="/p"):
    return run_of(Ran(1, "call", command, cwd, status, output), "/p")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest -q 2>&1", PASSED),
        *((each, PASSED) for each in ("pytest 2>&1 | tail -n 20", "(pytest 2>&1) |& cat", "pytest || true")),
        *((each, PASSED) for each in ("pytest; echo done", "pytest > /tmp/log 2>&1; tail -5 /tmp/log")),
        ("mise run fmt && mise run lint && mise run test 2>&1 | tail -20", "ok  \tx/b\t(cached)"),
        ("cd /p && CI=1 uv run pytest tests/test_a.py", "\x1b[32m3 passed\x1b[0m, 1 xfailed in 0.1s"),
        ("source .venv/bin/activate; timeout 60 .venv/bin/python -m pytest && git status", PASSED),
        ("set -o pipefail; pytest | tail -3", PASSED),
        ("python3 -m unittest", "Ran 3 tests in 0.001s\r\n\r\nOK (skipped=2)"),
        ("python3 test_calc.py", "Ran 1 test in 0.001s\n\nOK"),
        ("npm test", "Tests:       4 passed, 4 total"),
        ("npx mocha", "  2 passing (4ms)"),
        ("node --test", "# tests 2\n# pass 2\n# fail 0"),
        ("go test ./...", "?   \tx/a\t[no test files]\nok  \tx/b\t0.002s"),
        ("cargo test", "test result: ok. 2 passed; 0 failed; 0 ignored\ntest result: ok. 0 passed; 0 failed;"),
        ("bundle exec rspec", "5 examples, 0 failures"),
        ("./mvnw test", "Tests run: 3, Failures: 0, Errors: 0, Skipped: 0"),
        ("ctest", "100% tests passed, 0 tests failed out of 3"),
        ("make test", PASSED),
        ("pytest -qq", "..s.      [100%]\n"),
        ("env CI=1 uv run --with pytest python -m coverage run -m pytest", PASSED),
        ("mise run test:ci", "ok  \tx/b\t(cached)"),
        ("bash scripts/run_tests.sh", PASSED),
    ],
)
def test_a_real_pass_counts(command, output):
    assert run(command, output).passed


@pytest.mark.parametrize(
    ("command", "output", "why"),
    [
        ("pytest | head -3", PASSED, "piped away"),
        ("go test ./... | grep ok", "ok  \tx/b\t0.002s", "piped away"),
        ("pytest | tail old.log", PASSED, "piped away"),
        ("timeout 5 go test ./... | tail", "ok  \tx/b\t0.002s", "time limit"),
        ("pytest | tail -1", "", "neither"),
        ("make test 2>&1 | tail", f"{PASSED}\nmake: *** [Makefile:4: test] Error 1", "steps failed"),
        ("npm test 2>&1 | tail", "Tests: 4 passed, 4 total\nnpm error code 1", "steps failed"),
        ("pytest --cov | tail", f"FAIL Required test coverage of 90% not reached.\n{PASSED}", "steps failed"),
        ("pytest > /dev/null; cat old.log", PASSED, "another command"),
        ("./fake; pytest | tail", PASSED, "another command"),
        ("cat old.log || pytest", PASSED, "another command"),
        ("pytest &", PASSED, "neither"),
        ("pytest > /tmp/out", "", "any test ran"),
        ("pytest --collect-only", "3 tests collected in 0.01s", "any test ran"),
        ("pytest -k none", "3 deselected in 0.01s", "any test ran"),
        ("python3 -m unittest", "Ran 0 tests in 0.000s\n\nOK", "any test ran"),
        ("python3 -m unittest", "Ran 2 tests in 0.000s\n\nOK (skipped=2)", "any test ran"),
        ("go test -run None", "ok  \tx/b\t0.002s [no tests to run]", "any test ran"),
        ("cargo test", "test result: ok. 0 passed; 0 failed; 0 ignored", "any test ran"),
        ("pytest --version && echo '3 passed'", PASSED, "words of a result"),
        ("cat <<E\n3 passed\nE\npytest --version", PASSED, "words of a result"),
        ("cd ../other && pytest", PASSED, "outside"),
    ],
)
def test_a_run_that_only_looks_like_a_pass_does_not(command, output, why):
    assert why in run(command, output).doubt


@pytest.mark.parametrize(("status", "passed", "failed"), [(0, True, False), (1, False, True)])
def test_the_host_decides_a_run_whose_output_was_cut(status, passed, failed):
    found = run_of(Ran(1, "call", "pytest | head -1", "/p", 0, "collected 3 items"), "/p", lambda *_: (status, 7))
    assert (found.passed, found.failed) == (passed, failed)


def test_a_failure_counts_as_one_whatever_hides_its_status():
    piped = run("pytest | tail", "FAILED t.py::Case::test_a[x y] - boom\n1 failed, 2 passed in 1s")
    assert (piped.failed, piped.failing) == (True, ("test_a",))
    assert not run("pytest", status=None).passed


@pytest.mark.parametrize(
    "command", ["echo pytest", "echo 'x; pytest'", "grep test a.py", "cat <<E\npytest\nE", "# pytest"]
)
def test_the_name_of_a_runner_is_no_run(command):
    assert run(command) is None


def test_commands_compare_by_what_they_run():
    assert run("cd /p && python -m pytest -q /p/t.py 2>&1").key == run("pytest -vv t.py").key
    assert (
        len({run(each).key for each in ("pytest", "pytest -p x", "X=1 pytest", "./bin/pytest", "cd a && pytest")}) == 5
    )
    assert run("A='b c' pytest -q -k 'x or y' && rm z", cwd="/p/api").command == "cd api && A='b c' pytest -k 'x or y'"


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        *((each, True) for each in ("sed -i s/a/b/ x.py", "echo a >> x.py", "cat > x.py <<E\na\nE", "git stash pop")),
        *((each, True) for each in ("rm x.py", "ruff format .", "python3 -c \"open('x.py','w').write('')\"")),
        *((each, True) for each in ("timeout 5 rm x.py", "git --no-pager -c a=b checkout -- x.py", "git rm x.py")),
        *((each, True) for each in ("tar xf /tmp/a.tar", "python3.11 -m black .", "git restore --staged -W x.py")),
        *((each, False) for each in ("grep rm x.py", "grep -- --fix README", "git apply --check a", "git clean -fdn")),
        *((each, False) for each in ("git restore --staged x.py", "patch --dry-run < a", "tar xf a.tar -C /tmp/a")),
        *((each, False) for each in ("sed -n 1,5p x.py", "ls 2>/dev/null", "git commit -am 'a > b'", "git diff 2>&1")),
        *((each, False) for each in ("rm -rf __pycache__", "cp x.py /tmp", "git checkout -b fix", "black --check .")),
    ],
)
def test_commands_that_may_change_the_project(command, writes):
    assert commands.may_write(command, "/p", "/p") is writes
