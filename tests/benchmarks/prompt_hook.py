"""`make bench BENCH=prompt_hook`: what the hook that `connect` installs adds to a prompt."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.memory.gate import Gate
from tests.memory.review.test_delivery import VPN, Agent, repository, working_in
from tests.program import Sentinel
from tests.rig.waiting import wait_for
from tests.simulator import Home


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sentinel-bench-") as folder:
        (scratch := Path(folder).resolve()).chmod(0o755)
        gate = Gate(sentinel := Sentinel(scratch, home := Home(scratch / "home")))
        shop = repository(home, "shop")
        home.write(".claude/settings.json", b"{}")
        assert gate("connect", "--home", home.path).status == 0
        gate.scan()
        with working_in(shop):
            gate.approve(gate.propose(VPN))
        agent = Agent(home)
        with sentinel.daemon():
            wait_for(lambda: agent.prompt(shop, "first", "Deploy to staging"), "the first delivery")
            sentinel.scan()
            print("| The hook | Median | Slowest |\n|---|---|---|")
            for label, text in (("With nothing to deliver", "Rename a variable"), ("Delivering", "Deploy to staging")):
                times = []
                for number in range(options.prompts):
                    began = time.perf_counter()
                    assert (VPN in agent.prompt(shop, f"session-{number}", text)) == (label == "Delivering")
                    times.append(time.perf_counter() - began)
                print(f"| {label} | {median(times) * 1000:.0f} ms | {max(times) * 1000:.0f} ms |")


if __name__ == "__main__":
    main()
