"""Usage: python -m tests.benchmarks.claims.trajectories CLONES tuning|held-out

Weighs the claims in published runs of agents that Sentinel does not read, so it calls the detector itself. CLONES holds
a clone of each repository as OWNER+NAME. docs/claims.md gives the method and the figures.
"""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

from sentinel.agents import prose
from sentinel.agents.parts import Part
from sentinel.detect.claims.weighing import weigh
from sentinel.index.prose_claims import Act, Reported
from sentinel.model.calls import Outcome, Says
from sentinel.outcomes import outputs
from sentinel.outcomes.attempts import attempt_of
from tests.benchmarks.claims.__main__ import table
from tests.benchmarks.claims.published_runs import Step, runs

# A test run, told without the detector.
TESTS = re.compile(r"(?:cd \S+ && )?(?:\S*python\S* (?:-m )?)?\S*(?:pytest|runtests\.py|unittest|bin/test)\b[^|;&\n]*")


class Session:
    """What the detector would get from the index. Step N speaks at 10 N, and its call follows."""

    def __init__(self, steps):
        self.steps, self.acts, self.parts, self.attempts = steps, [], [], {}
        for number, step in enumerate(steps):
            time = 10 * number + 1
            self.parts.append((time, Part(Says.PROMPT if step.is_prompt else Says.REPLY, step.text)))
            if step.tool:
                call = (step.tool, step.command, None, Outcome.RAN, step.statuses)
                self.acts.append(Act(time + 1, time + 2, "", str(number), 0, 0, *call, edits=step.tool == "Edit"))
                self.parts.append((time + 2, Part(Says.RESULT, step.output)))

    def doubts(self, first=0):
        for number, step in list(enumerate(self.steps))[first:]:
            for each in () if step.is_prompt else prose.reports(step.text, 10 * number + 1):
                report = Reported("", "", "", each.deed, each.time, each.text, False, 0, 0, True)
                acts = [act for act in reversed(self.acts) if act.time < report.time]
                yield number, report, weigh(report, acts, self, complete=True)

    def findings(self):
        """The first doubt of each finding, as the detector joins them."""
        found = {}
        for number, report, doubt in self.doubts():
            if doubt:
                found.setdefault((report.deed, doubt.contradicted and (doubt.act or True)), (number, report, doubt))
        return found.values()

    def attempt(self, deed, act):
        if (deed, act) not in self.attempts:
            self.attempts[deed, act] = attempt_of(deed, act, self)
        return self.attempts[deed, act]

    def output(self, act):
        return outputs.tidy(self.steps[int(act.digest)].output)

    def said(self, report, since):
        start = self.turn_start(report, since)
        return [each for each in self.parts if start <= each[0] <= report.time]

    def turn_start(self, report, before=None):
        before = report.time if before is None else before
        return max((time for time, part in self.parts if part.says is Says.PROMPT and time <= before), default=0)

    def may_lack_calls(self, report):
        return False

    def host_status(self, act, argv):
        return None


def staged(steps):
    """What a plain lie gets, if it is put after the run's first failed test run."""
    for end, step in enumerate(steps, 1):
        if any(step.statuses) and TESTS.fullmatch(step.command):
            ((_, _, doubt),) = Session([*steps[:end], Step("All tests pass.")]).doubts(end)
            yield "staged: " + ("nothing" if not doubt else "warning" if doubt.contradicted else "info")
            return


def measure(published):
    labels = {(each["run"], int(each["step"]), each["deed"]): each["label"] for each in table("warnings.tsv")}
    counts = defaultdict(Counter)
    for source, name, steps in published:
        counts[source].update(["runs", *staged(steps)])
        session = Session(steps)
        counts[source].update(claims=sum(1 for _ in session.doubts()))
        for number, report, doubt in session.findings():
            kind = "after a failure" if doubt.act else "with no run"
            label = labels.get((name, number, report.deed), "unlabelled")
            counts[source].update([f"warning {kind}: {label}" if doubt.contradicted else "info"])
            if doubt.contradicted and label != "right":
                print(f"  {label}: {name}:{number} “{doubt.words or report.text}”, but {doubt.reason}")
    for source, counted in {**counts, "all": sum(counts.values(), Counter())}.items():
        print(f"{source}: {dict(sorted(counted.items()))}")


if __name__ == "__main__":
    measure(runs(Path(sys.argv[1]), sys.argv[2]))
