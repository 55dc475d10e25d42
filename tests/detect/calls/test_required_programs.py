import pytest

from sentinel.detect.calls.required_programs import needed


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("cd src && make && ./run", ["make", "./run"]),
        ("A=1 pytest -q > out.txt 2>&1", ["pytest"]),
        ("make; pytest", ["pytest"]),
        ("pytest | tail -1", ["tail"]),
        ("(cd x && { cargo test; })", ["cargo"]),
        ("source .venv/bin/activate && pytest", ["pytest"]),
        ("pytest || true", []),
        ("true || pytest", []),
        ("! pytest", []),
        ("pytest &", []),
        ("if test -f x; then make; fi", []),
        ("for f in *.c; do gcc $f; done", []),
        ("make() { :; }; make", []),
        ("source ./env.sh && pytest", []),
        ("alias pytest=true; pytest", []),
        ("test -f x && exit 0; pytest", []),
        ("$RUNNER test", []),
        ("echo 'pytest", []),
        ("cat <<EOF || true\nx\nEOF", []),
    ],
)
def test_a_status_of_0_shows_only_what_the_logic_forces(command, programs):
    assert needed(command, succeeded=True).succeeded == programs


def test_a_failure_shows_only_what_came_before_any_branch():
    assert needed("make && pytest", succeeded=False).reached == ["make"]
    assert needed("set -e; make; pytest", succeeded=False).reached == []


def test_deep_nesting_is_left_open():
    assert needed("( " * 5000 + "make" + " )" * 5000, succeeded=True).succeeded == []
