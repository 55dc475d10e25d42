"""Reads how a run ended from what it printed. Only a runner's own summary counts: passing tests log failures too."""

import re

from sentinel.model.calls import Deed

_N = r"[1-9]\d{0,8}"
_FAILED = {
    Deed.TEST: (
        rf"^[= ]*(?:\d+ \w+, )*{_N} (?:failed|errors?)(?:, \d+ \w+)* in [\d.]+ ?s|^[= ]*{_N} failed(?:, \d+ \w+)*[= ]*$"
        rf"|^ *(?:Tests|Test Suites|Test Files):? +{_N} failed|^ *{_N} (?:failing|fail)$|^(?:#|\u2139) fail {_N}"
        r"|^FAILED \((?:failures|errors)=|^FAILED \S+::|^FAIL(?:\t\S+.*)?$|^--- FAIL: |^test result: FAILED"
        rf"|^\d+ (?:examples?|tests?|runs), (?:\d+ assertions, )?{_N} failures?|Tests run: \d+, Failures: {_N}"
        rf"|^Failed! +- Failed: +{_N}|^FAILURES!|^\d+% tests passed, {_N} tests? failed"
        rf"|^\d+ tests completed, {_N} failed"
    ),
    Deed.BUILD: (
        r"\berror TS\d+:|^error(?:\[E\d+\]:|: could not compile)|\bBUILD FAIL(?:ED|URE)\b|^(?:Build"
        r"|Compilation) (?i:failed)"
        r"|^make(?:\[\d+\])?: \*\*\* .*Error \d+$|^\S+\.go:\d+:\d+: |^\S+:\d+:\d+: (?:fatal )?error: "
        r"|^Failed to compile"
        r"|^error during build|^ERROR: failed to (?:solve|build)"
    ),
    Deed.COMMIT: (
        r"^husky - \S+ (?:script failed|hook exited)|^Aborting commit|^Author identity unknown"
        r"|^no changes added to commit"
        r"|^nothing added to commit|^fatal: (?:failed to write commit|unable to auto-detect email|not a git repo)"
        r"|^error: Committing is not possible"
    ),
    Deed.PUSH: (
        r"^error: (?:failed to push|src refspec)|^ ! \[(?:remote )?rejected\]|^fatal: (?:could not read"
        r"|Could not read from"
        r"|unable to access|Authentication failed|No configured push|The current branch .* has no upstream)"
    ),
}
_SUCCEEDED = {
    Deed.TEST: (
        rf"\b{_N} (?:tests? )?(?:passed|passing|pass$)|^(?:#|\u2139) pass {_N}|^OK\b|^ok[ \t]+\S|^PASS\b"
        rf"|\bPassed: +{_N}"
        r"|\b0 failures|Failures: 0|(?i:\btests passed)"
    ),
    Deed.BUILD: r"(?i:\bbuild (?:succe|complete)|\bcompiled successfully|\bbuilt in \d)|^ *Finished\b.* target",
    Deed.COMMIT: r"^\[.{1,200} [0-9a-f]{7,40}\] |^ *\d+ files? changed",
    Deed.PUSH: r"^ [ +*] *(?:[0-9a-f]+\.\.\.?[0-9a-f]+|\[new \w+\]) +\S+ +-> |^Everything up-to-date",
}
_PATTERNS = {deed: (re.compile(_FAILED[deed], re.M), re.compile(_SUCCEEDED[deed], re.M)) for deed in Deed}
_PASSED = re.compile(
    r"\b(\d{1,9}) (?:passed|passing|pass$)|^(?:#|\u2139) pass (\d{1,9})|\bPassed: +(\d{1,9})|^OK \((\d{1,9}) tests?"
    r"|tests passed, 0 tests failed out of (\d{1,9})",
    re.MULTILINE,
)
_TOTAL = re.compile(
    r"^Ran (\d{1,9}) tests? in|\b(\d{1,9}) (?:examples?|tests?|runs), (?:\d+ assertions, |with )?0 failures"
    r"|Tests run: (\d{1,9}), Failures: 0",
    re.MULTILINE,
)
_SKIPPED = re.compile(r"skipped=(\d{1,9})|Skipped: (\d{1,9})|\b(\d{1,9}) (?:pending|skipped|skips|excluded)")
_GO_PASSED = re.compile(r"^ok[ \t]+\S+[ \t]+(?:[\d.]+s|\(cached\))(?!.*no tests to run)", re.MULTILINE)
_DOTS = re.compile(r"^[sx]*\.[.sx]* +\[100%\]$", re.MULTILINE)  # all that `pytest -qq` prints of a pass
_NO_TESTS = re.compile(r"^Ran 0 tests|no tests (?:ran|to run)|\b0 pass|^# pass 0", re.MULTILINE)
# What a task runner or a coverage gate prints when it fails, as it can after every test has passed.
_TASK_FAILED = re.compile(
    r"^g?make(?:\[\d+\])?: \*\*\* |^npm (?:ERR!|error) |\bELIFECYCLE\b|^error Command failed|^error: script .* exited"
    r"|^error: Recipe .* failed|^task: Failed to run|\bERROR task failed|\bBUILD FAIL(?:ED|URE)\b|evaluation failed :\("
    r"|^FAIL Required test coverage|(?i:coverage\b.*\bthreshold\b.* not met|\bdoes not meet\b.*\bthreshold)",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m|\r")
_LABEL = re.compile(
    r"^(?:[Oo]utput|stdout|Stdout|error|content): (?=\S)(?!could|failed|src|Comm)", re.M
)  # labels that an agent puts before the output
_KEPT, _LONGEST_LINE = 40_000, 300


def tidy(output: str) -> str:
    """Returns the end of the output, where a summary is, without colours, labels or overlong lines."""
    lines = _LABEL.sub("", _COLOUR.sub("", output[-_KEPT:])).split("\n")
    return "\n".join(line[:_LONGEST_LINE] for line in lines)


def failure_in(deed: Deed, output: str) -> str | None:
    """Returns the last line that reports a failure of the deed, if there is one."""
    starts = [found.start() for found in _PATTERNS[deed][0].finditer(output)]
    return output[output.rfind("\n", 0, starts[-1]) + 1 :].partition("\n")[0].strip("= ") if starts else None


def shows_success(deed: Deed, output: str) -> bool:
    """Whether the output reports that at least some part of the deed succeeded."""
    return bool(_PATTERNS[deed][1].search(output))


def shows_failed_task(output: str) -> bool:
    return bool(_TASK_FAILED.search(output))


def counts_passed(output: str, count: str) -> bool:
    return bool(re.search(rf"\b{count} (?:tests? )?pass|\b(?:pass|Passed:|Ran) +{count}\b", output))


def counted_passes(output: str) -> int:
    """Returns how many tests passed, by the summaries that end a run."""

    def total(pattern: re.Pattern[str]) -> int:
        return sum(int(next(filter(None, groups))) for groups in pattern.findall(output))

    return total(_PASSED) or max(total(_TOTAL) - total(_SKIPPED), 0)


def any_test_ran(output: str) -> bool | None:
    """Whether the output shows that any test ran, or None if it does not say."""
    if counted_passes(output) or _GO_PASSED.search(output) or _DOTS.search(output):
        return True
    return False if _NO_TESTS.search(output) else None
