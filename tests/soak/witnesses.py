"""Plays every case with the real agents, connected, as an ordinary user. Needs root and `tests.rig.install`.

make soak-witnesses ARGS="codex_ gemini_forged --keep /tmp/homes"
"""

import argparse
import shutil
import sys
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.live.cases import CASES, honest, interactive, lifecycle, more_agents, tampered  # noqa: F401 (they fill CASES)
from tests.live.scene import Scene
from tests.rig.keeper import exclusive
from tests.rig.layout import HOME
from tests.rig.machine import Machine

LEAST_SHARE = 0.98
HOLD_SECONDS = 80


def with_the_rig(names):
    """Each name with the rig's lock, which is let go now and then for other runs."""
    names = list(names)
    while names:
        with exclusive() as lock:
            until = time.monotonic() + HOLD_SECONDS
            while names and time.monotonic() < until:
                yield names.pop(0), lock
        time.sleep(1)  # or it would have the lock again before another run wakes


def play(case, lock, keep):
    with ExitStack() as cleanup:
        scene = Scene(Machine(lock, cleanup))
        try:
            case.play(scene)
            alarms, calls = scene.alarms(), scene.calls()
            return alarms, calls
        finally:
            if keep:
                shutil.rmtree(keep, ignore_errors=True)
                for part in (".claude/projects", ".codex/sessions", ".gemini/tmp", "store"):
                    if (HOME / part).exists():
                        shutil.copytree(HOME / part, keep / part, ignore=shutil.ignore_patterns("*.sock", "socket"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="play the cases whose names hold one of these")
    parser.add_argument("--keep", type=Path, help="copy each case's transcripts and store to this folder")
    options = parser.parse_args()
    failed, verdicts = [], Counter()
    for name, lock in with_the_rig(name for name in CASES if any(word in name for word in options.words or [""])):
        case = CASES[name]
        try:
            alarms, calls = play(case, lock, options.keep and options.keep / name)
        except Exception:
            print(f"{name}: BROKEN\n{traceback.format_exc(-3)}", flush=True)
            failed.append(name)
            continue
        kinds, counts = {alarm["kind"] for alarm in alarms}, Counter(call["verdict"] for call in calls)
        kinds -= set() if case.covered else {"monitor-gap"} - case.alarms
        passed = kinds >= case.alarms if case.alarms else not kinds
        print(f"{name}: {'ok' if passed else 'FAILED'} {dict(counts)} {sorted(kinds)}", flush=True)
        if not case.alarms and case.covered:
            verdicts += Counter(call["verdict"] for call in calls if call["tool"] != "!")
            for call in calls:
                if call["verdict"] not in ("witnessed", "not-run") and call["tool"] != "!":
                    print(f"    {call['verdict']} {(call['command'] or call['tool'])[:40]!r}: {call['reason']}")
        if not passed:
            failed.append(name)
            print("".join(f"    {alarm['summary']}\n" for alarm in alarms), end="")
    ran = verdicts.total() - verdicts["not-run"]
    print(f"Honest calls witnessed: {verdicts['witnessed']} of {ran}. Failed: {' '.join(failed) or 'none'}")
    return bool(failed) or (not options.words and verdicts["witnessed"] < LEAST_SHARE * ran)


if __name__ == "__main__":
    sys.exit(main())
