"""Times `sentinel fleet` over simulated hosts, and counts what one host sends in a day. See docs/performance.md."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from sentinel.config.replica import Address, ReplicaSettings
from sentinel.model.entries import Kind, draft, new_stream
from sentinel.model.files import Found, Location
from sentinel.replica.bucket import Bucket
from sentinel.replica.encryption import Identity
from sentinel.replica.host_prefix import HostPrefix
from tests.benchmarks.scan import MB, generate, measure
from tests.benchmarks.transcripts import Transcripts
from tests.program import PROGRAM, Sentinel
from tests.replica import weed as seaweedfs
from tests.replica.hosts import Host, beat, data, finding
from tests.replica.line import Line
from tests.simulator import Home

BUSY_UPLOADS, IDLE_UPLOADS, FINDINGS = 96, 16, 5  # eight hours of work, and sixteen of none
OLDER_ENTRIES = 100_000


@cache
def bucket_at(url):
    return Bucket(Address.parse(url), ReplicaSettings())


def simulate(url, folder, reports, number, known=None):
    """Every tenth host has a finding, and every hundredth signs two histories."""
    host, prefix = Host(folder / str(number)), HostPrefix(bucket_at(url), f"host-{number:05}")
    if known is None and number % 100 == 0:
        known = host.report(prefix, 1)
        host.copy(folder / f"{number}-before").report(prefix, 1, known, lambda _: [finding("hidden")])
        reports -= 2
    elif known is None and number % 10 == 0:
        host.seal(finding("lost"))
    return host.report(prefix, reports, known, lambda _: [beat() for _ in range(10)])


def look(title, weed, url, state, scratch):
    """Once through a relay that counts the requests, on a copy of the state, and once directly for the time."""
    (copy := scratch / "copy.json").unlink(missing_ok=True)
    if state.exists():
        copy.write_bytes(state.read_bytes())
    with closing(Line(weed.port)) as line:
        command = [PROGRAM, "fleet", url, "--json", "--state", copy]
        shown = subprocess.run(command, env=weed.env(endpoint=line.endpoint), capture_output=True).stdout
    hosts = [json.loads(row) for row in shown.splitlines()]
    flags = Counter(flag["kind"] for host in hosts for flag in host["flags"])
    gets = sum(".note" in request for request in line.requests)
    cost = measure([PROGRAM, "fleet", url, "--state", state], weed.env(), status=2)
    print(
        f"{title}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.memory / MB:.0f} MB;"
        f" {len(line.requests) - gets:,} listings, {gets:,} reports read; a state of {state.stat().st_size:,} bytes;"
        f" {dict(Counter(host['state'] for host in hosts))}, {dict(flags)}; load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def fleet(weed, url, scratch, hosts, reports):
    with ProcessPoolExecutor(2) as pool:
        known = list(pool.map(partial(simulate, url, scratch, reports), range(hosts)))
    state = scratch / "state.json"
    look(f"{hosts:,} hosts of {reports} reports, first look", weed, url, state, scratch)
    look("Again, with nothing new", weed, url, state, scratch)
    for number in range(0, hosts, 10):
        simulate(url, scratch, 3, number, known[number])
    look("After three more reports from every tenth host", weed, url, state, scratch)


def day(weed, url, scratch, megabytes):
    """The real uploader, on a store that has some history, with each record sealed by itself as the daemon would."""
    identity, host, stream = Identity.create(scratch / "key"), Host(scratch / "day"), new_stream()
    Transcripts().write_session(scratch / "home", megabytes * MB)
    (path,) = (scratch / "home").rglob("*.jsonl")
    records = path.read_bytes().splitlines(keepends=True)
    found = Found(0, Location("claude-code", ".claude", f"projects/work/{path.name}"))
    host.seal(*[beat()] * OLDER_ENTRIES, draft(Kind.FILE, found, stream))
    with closing(Line(weed.port)) as line:
        settings = ReplicaSettings(url=url, name="day", endpoint=line.endpoint, encrypt_to=identity.recipient)
        host.send(settings)
        prefix = HostPrefix(bucket_at(url), "day")
        before = {version for _, version in prefix.versions("")}
        line.requests.clear()
        for upload in range(BUSY_UPLOADS + IDLE_UPLOADS + FINDINGS):
            share = records[upload * len(records) // BUSY_UPLOADS : (upload + 1) * len(records) // BUSY_UPLOADS]
            raised = [finding(str(upload))] * (upload >= BUSY_UPLOADS + IDLE_UPLOADS)
            host.seal(*(data(record, stream) for record in share), *raised, beat())
            host.send(settings)
    sizes, counts = Counter(), Counter()
    for name, version in prefix.versions(""):
        if version not in before:
            sizes[name.partition("/")[0]] += version.size
            counts[name.partition("/")[0]] += 1
    kinds = Counter("LIST" if "?versions" in request else request.split()[0] for request in line.requests)
    print(f"A day of {path.stat().st_size / MB:.1f} MB: requests {dict(kinds)}")
    print(f"  objects {dict(counts)}, bytes {dict(sizes)}")


def backlog(weed, url, scratch, megabytes):
    """A store that was never sent, and then the same store on a new machine."""
    home, identity = Home(scratch / "home"), Identity.create(scratch / "backlog-key")
    generate(home, argparse.Namespace(megabytes=megabytes, files=None, record_mib=0))
    sentinel = Sentinel(scratch, home)
    measure(sentinel.command("scan", "--home", home.path), sentinel.env)
    sentinel.configure(f'[replica]\nurl = "{url}"\nencrypt_to = "{identity.recipient}"\n')
    sent = measure(sentinel.command("replica send"), sentinel.env | weed.env())
    sentinel.store = scratch / "rebuilt"
    rebuilt = measure(sentinel.command("restore", "--identity", scratch / "backlog-key"), sentinel.env | weed.env())
    for title, cost in ((f"Sending {megabytes} MB", sent), ("Rebuilding it", rebuilt)):
        print(f"{title}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {cost.memory / MB:.0f} MB")
    assert sentinel.rows("verify", "--no-replica")[0]["bytes"] >= megabytes * MB
    print(f"  load {os.getloadavg()[0]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--reports", type=int, default=24, help="of each host")
    parser.add_argument("--day-mb", type=int, default=20, help="of transcripts")
    parser.add_argument("--backlog-mb", type=int, default=300, help="of transcripts")
    options = parser.parse_args()
    if not seaweedfs.program():
        parser.error("it needs SeaweedFS: run `python -m tests.replica.weed`, or put `weed` on the PATH")
    with seaweedfs.running() as weed, tempfile.TemporaryDirectory() as scratch:
        bucket, began = weed.bucket(), time.monotonic()
        if options.hosts:
            fleet(weed, f"s3://{bucket}/fleet", Path(scratch), options.hosts, options.reports)
        if options.day_mb:
            day(weed, f"s3://{bucket}/day", Path(scratch), options.day_mb)
        if options.backlog_mb:
            (folder := Path(scratch, "backlog")).mkdir()
            backlog(weed, f"s3://{bucket}/backlog", folder, options.backlog_mb)
        print(f"All of it took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
