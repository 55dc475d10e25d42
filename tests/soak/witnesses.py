"""Plays every case with the real agents, connected, as an ordinary user. Needs root and `tests.rig.install`.

make soak-witnesses ARGS="codex_ gemini_forged --keep /tmp/homes"
"""

import argparse
import json
import math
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


def outcome(name, lock, keep):
    """Plays a case. Returns whether it passed, and the verdicts that count towards the share of witnessed calls."""
    case = CASES[name]
    try:
        alarms, calls = play(case, lock, keep and keep / name)
    except Exception:
        print(f"{name}: BROKEN\n{traceback.format_exc(-3)}", flush=True)
        return {"passed": False, "verdicts": []}
    kinds, counts = {alarm["kind"] for alarm in alarms}, Counter(call["verdict"] for call in calls)
    kinds -= set() if case.covered else {"monitor-gap"} - case.alarms
    passed = kinds >= case.alarms if case.alarms else not kinds
    print(f"{name}: {'ok' if passed else 'FAILED'} {dict(counts)} {sorted(kinds)}", flush=True)
    counted = [call for call in calls if call["tool"] != "!"] if case.covered and not case.alarms else []
    for call in counted:
        if call["verdict"] not in ("witnessed", "not-run"):
            print(f"    {call['verdict']} {(call['command'] or call['tool'])[:40]!r}: {call['reason']}")
    if not passed:
        print("".join(f"    {alarm['summary']}\n" for alarm in alarms), end="")
    return {"passed": passed, "verdicts": [call["verdict"] for call in counted]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="play the cases whose names hold one of these")
    parser.add_argument("--keep", type=Path, help="copy each case's transcripts and store to this folder")
    parser.add_argument("--resume", type=Path, help="note each outcome in this file, and skip the cases that it has")
    parser.add_argument("--seconds", type=float, default=math.inf, help="begin no case this long after the first")
    options = parser.parse_args()
    done = json.loads(options.resume.read_text()) if options.resume and options.resume.exists() else {}
    chosen = [name for name in CASES if any(word in name for word in options.words or [""])]
    until = None
    for name, lock in with_the_rig(name for name in chosen if name not in done):
        until = until or time.monotonic() + options.seconds
        done[name] = outcome(name, lock, options.keep)
        if options.resume:
            options.resume.write_text(json.dumps(done))
        if time.monotonic() > until:
            break
    for title, is_tampered in (("Honest cases that raised nothing", False), ("Tampered cases accused", True)):
        passed = [each["passed"] for name, each in done.items() if bool(CASES[name].alarms) == is_tampered]
        print(f"{title}: {sum(passed)} of {len(passed)}")
    verdicts = Counter(verdict for each in done.values() for verdict in each["verdicts"])
    failed, left = [name for name, each in done.items() if not each["passed"]], set(chosen) - set(done)
    ran = verdicts.total() - verdicts["not-run"]
    print(f"Honest calls witnessed: {verdicts['witnessed']} of {ran}. Failed: {' '.join(failed) or 'none'}")
    if left:
        print(f"Cases not played yet: {len(left)}")
    return bool(failed or left) or (not options.words and verdicts["witnessed"] < LEAST_SHARE * ran)


if __name__ == "__main__":
    sys.exit(main())
