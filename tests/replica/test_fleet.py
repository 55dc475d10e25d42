import json
import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel.api import actions
from sentinel.api.queries import read
from sentinel.api.requests import Findings
from sentinel.config.replica import Address, ReplicaSettings
from sentinel.ledger import keys
from sentinel.ledger.note import Verifier
from sentinel.model.clock import DAY
from sentinel.model.errors import SentinelError
from sentinel.model.replica import REBUILT, Name
from sentinel.replica import reports
from sentinel.replica.bucket import Bucket
from sentinel.replica.fleet import survey
from sentinel.replica.host_prefix import HostPrefix, hosts_in
from tests.program import PROGRAM
from tests.replica.bucket import hide_everything, objects, versions
from tests.replica.hosts import Host, beat, finding

pytestmark = pytest.mark.xdist_group("replica")

PAGE = (Path(__file__).parents[2] / "docs/replica-reference.md").read_text()


class Fleet:
    def __init__(self, scratch, url, line):
        self.scratch, self.settings = scratch, ReplicaSettings(url=url, endpoint=line.endpoint)
        self.bucket = Bucket(Address.parse(url), ReplicaSettings())

    def prefix(self, name="laptop"):
        return HostPrefix(self.bucket, name)

    def send(self, host, name="laptop", **others):
        return host.send(replace(self.settings, name=name, endpoint=None, **others))

    def look(self, state="state", silence=DAY, accept=()):
        return {each.host: each for each in survey(self.settings, self.scratch / state, silence, accept)}

    def flags(self, **options):
        return [(flag.kind, flag.severity) for flag in self.look(**options)["laptop"].flags]


@pytest.fixture
def fleet(scratch, url, line):
    return Fleet(scratch, url, line)


@pytest.fixture
def host(scratch):
    return Host(scratch / "laptop")


def fetched(line):
    return [request for request in line.requests if ".note" in request]


def test_a_long_history_is_checked_in_few_steps_and_a_repeat_reads_only_what_is_new(fleet, host, line):
    known = host.report(fleet.prefix(), 275)
    assert (fleet.look()["laptop"].entries, len(fetched(line))) == (276, 3)  # reports 274, 272 and 256
    line.requests.clear()
    assert fleet.flags() == []
    assert len(line.requests) == 2 and "key-marker=" in line.requests[1] and "000000000274" in line.requests[1]
    host.report(fleet.prefix(), 3, known)
    assert (fleet.look()["laptop"].entries, fleet.flags(), len(fetched(line))) == (279, [], 1)


def test_readers_page_through_versions_and_see_past_what_hides_them(fleet, host, weed, url):
    for name in ("a", "b", "c", "laptop"):
        host.report(fleet.prefix(name), 3)
    host.seal(finding("lost", "critical"))
    fleet.send(host)
    before = fleet.look()
    hide_everything(weed, url)
    assert fleet.look("another") == before and before["laptop"].state == "critical"
    fleet.bucket.page = 2
    assert hosts_in(fleet.bucket) == ["a", "b", "c", "laptop"]
    prefix = fleet.prefix()
    assert [prefix.read(name).number for name in prefix.names()] == [0, 1, 2, 3]
    assert [name.number for name in prefix.names(1)] == [1, 2, 3]


@pytest.mark.parametrize("entries", [0, 2, 40], ids=["rolled-back", "same-size", "longer"])
def test_two_histories_are_flagged_however_long_ago(fleet, host, scratch, entries):
    fleet.send(host)
    rewritten = host.copy(scratch / "rewritten")
    host.seal(finding("what happened"), beat())
    fleet.send(host)
    assert fleet.flags() == []
    if entries:
        rewritten.seal(*[beat()] * entries)
    known = fleet.send(rewritten)
    assert len(known.disputed) == 1
    rewritten.report(fleet.prefix(), 18 * bool(entries), known)
    assert fleet.flags() == fleet.flags() == fleet.flags(state="first look") == [("two-histories", "critical")]
    assert fleet.flags(accept=["laptop"]) == []
    rewritten.report(fleet.prefix(), 1, known, lambda _: [beat()] * 3)
    assert fleet.flags() == []


def test_a_host_that_withholds_its_proofs_is_flagged_and_one_whose_reports_expired_is_not_accused(fleet, host):
    for name, gap, expected in (("laptop", 1, "critical"), ("gone", 30, "warning")):
        prefix = fleet.prefix(name)
        last = host.report(prefix, 2).recent[-1]
        host.report(other := fleet.prefix(f"elsewhere-{name}"), 1)
        honest = other.read(other.names()[-1])
        bare = replace(honest, host=name, number=last.number + gap, logs=(replace(honest.logs[0], links=()),))
        prefix.put(str(bare.name), reports.sign(bare, keys.load_key(host.store.path, Verifier.parse(host.key))))
        assert [(each.kind, each.severity) for each in fleet.look()[name].flags] == [("history-unproven", expected)]


def test_an_upload_whose_answer_was_lost_or_that_came_late_accuses_nobody(fleet, host, line, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    settings = replace(fleet.settings, name="laptop")
    host.send(settings)
    host.seal()
    line.unanswered = r"PUT .*\.note"
    with pytest.raises(SentinelError, match="broke off"):
        host.send(settings)
    line.unanswered, held, put = None, [], HostPrefix.put

    def hold(_, *parcel):
        held.append(parcel)
        raise SentinelError("It did not answer in time.")

    host.seal()
    with monkeypatch.context() as patched, pytest.raises(SentinelError):
        patched.setattr(HostPrefix, "put", hold)
        host.send(settings)
    host.seal()
    host.send(settings)
    assert fleet.flags() == []
    put(fleet.prefix(), *held[0])
    assert [name.number for name in fleet.prefix().names()] == [0, 1, 2, 2]
    assert fleet.flags() == fleet.flags(state="another") == []
    host.seal()
    assert host.send(settings).disputed == {}
    assert fleet.flags() == fleet.flags(state="a third") == []


def test_a_changed_key_is_flagged_until_it_is_accepted(fleet, host, scratch):
    fleet.send(host)
    assert fleet.flags() == []
    with host.writer() as writer:
        writer.append([beat()])
        writer.start_log("it was promoted to the isolated level")
    fleet.send(host)
    for state in ("state", "another"):
        (flag,) = fleet.look(state)["laptop"].flags
        assert flag.kind == "key-changed" and "because it was promoted" in flag.text
    fleet.send(Host(scratch / "replacement"))
    (flag,) = fleet.look(accept=["laptop"])["laptop"].flags  # what was not shown yet is not accepted
    assert flag.kind == "key-changed" and "its store was replaced" in flag.text
    assert fleet.flags(accept=["laptop"]) == []
    with pytest.raises(SentinelError, match="No earlier look has shown a host `laptp`"):
        fleet.look(accept=["laptp"])


def test_a_store_that_was_rebuilt_short_has_lost_entries_and_signed_no_second_history(fleet, host, scratch):
    known = host.report(fleet.prefix(), 2)
    rebuilt = host.copy(scratch / "rebuilt")
    host.report(fleet.prefix(), 20, known)
    with rebuilt.writer() as writer:
        writer.start_log(REBUILT)
    fleet.send(rebuilt)
    assert fleet.flags() == [("entries-lost", "warning"), ("key-changed", "warning")]
    rebuilt.seal()
    fleet.send(rebuilt)
    assert fleet.flags(accept=["laptop"]) == []


def test_a_silent_host_is_flagged_and_a_replay_does_not_revive_it(fleet, host):
    fleet.send(host)
    seen = fleet.look()["laptop"].last_seen
    assert fleet.flags(silence=0) == [("silent", "warning")]
    assert fleet.flags(silence=0, accept=["laptop"]) == []
    prefix = fleet.prefix()
    again = replace(prefix.read(prefix.names()[0]), number=1)
    prefix.put(str(again.name), reports.sign(again, keys.load_key(host.store.path, Verifier.parse(host.key))))
    assert (fleet.look()["laptop"].last_seen, fleet.flags(silence=0)) == (seen, [])  # still retired
    host.seal()
    fleet.send(host)
    assert fleet.flags(silence=0) == [("silent", "warning")]


def test_what_a_host_did_not_sign_changes_nothing_but_is_flagged(fleet, host, scratch):
    host.seal(finding("lost", "critical"))
    fleet.send(host)
    prefix, other = fleet.prefix(), fleet.prefix("other")
    true = prefix.read(prefix.names()[0])
    Host(scratch / "other").report(other, 1)
    ((_, version),) = other.versions("checkpoints/")
    calm = reports.sign(replace(true, number=7, findings={}), keys.create_key(scratch))
    forged = {Name(7, true.name.point): calm, other.names()[0]: fleet.bucket.get(version)}
    forged |= {Name(8, replace(true.name.point, size=9)): b"\xff" * 99, Name(9, true.name.point): b"[" * 100_000}
    for name, content in forged.items():
        prefix.put(str(name), content)
    prefix.put("checkpoints/notes.txt", b"")
    seen = fleet.look()["laptop"]
    assert (seen.findings["critical"], [flag.kind for flag in seen.flags]) == (1, ["forged-report"])
    host.seal()
    assert fleet.send(host).disputed == {}
    assert (fleet.look(accept=["laptop"])["laptop"].entries, fleet.flags()) == (3, [])


def test_the_command_shows_the_worst_first_and_exits_as_status_does(fleet, sentinel, scratch, url, line):
    def run(*arguments):
        return subprocess.run([PROGRAM, "fleet", *arguments], env=sentinel.env, capture_output=True, text=True)

    assert ((done := run(url)).returncode, done.stderr) == (3, f"sentinel: No host replicates to {url}.\n")
    fleet.send(Host(scratch / "a"), "calm")
    assert run(url).returncode == 0
    (loud := Host(scratch / "b")).seal(finding("x", "warning", kind="\x1b[2Jloud"), finding("y", "info"))
    fleet.send(loud, "loud")
    rows = (done := run(url)).stdout.splitlines()
    assert done.returncode == 1 and "\x1b" not in done.stdout and rows[-1] == "2 hosts: 1 warning, 1 ok."
    assert re.fullmatch(r"loud +warning +\S+ \S+ +3 +user +1 warning +-", rows[1]) and rows[2].startswith("calm  ok")


def test_a_host_that_cannot_be_read_is_unknown_and_the_rest_are_shown(fleet, host, line, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    for name in ("laptop", "other"):
        host.report(fleet.prefix(name), 1)
    line.unanswered = "host=laptop"
    assert {name: each.state for name, each in fleet.look().items()} == {"laptop": "unknown", "other": "ok"}
    line.unanswered = None
    assert fleet.look()["laptop"].state == "ok"


def test_the_documented_query_gives_the_open_findings(fleet, host, scratch, weed, url, monkeypatch):
    import duckdb

    lost = host.seal(finding("lost", "warning"), finding("seen", "critical"), finding("tidy", "info")) - 2
    fleet.send(host)
    host.seal(finding("lost", "critical", count=3))
    (seen,) = [each for each in read(host.store, Findings()) if each.id == lost + 1]
    actions.acknowledge(host.store, [seen], "mine", False, lambda _: "a passphrase")
    fleet.send(host)
    (other := Host(scratch / "other")).seal(finding("cleaner", kind="cleaner-loop"))
    fleet.send(other, "0042")
    assert len(versions(weed, url, "host=laptop/findings/")) == 2

    for (key, _), content in objects(weed, url).items():
        if "/findings/" in key:
            (path := scratch / "fleet" / key.partition("/fleet/")[2]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    monkeypatch.chdir(scratch)
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=offline | {"extension_directory": str(scratch / "none")}) as db:
        rows = db.execute(re.search(r"```sql\n(.*?)```", PAGE, re.S)[1]).fetchall()
    assert [row[:5] for row in rows] == [
        ("laptop", lost, "critical", "transcript-deleted", 3),
        ("0042", 1, "warning", "cleaner-loop", 1),
    ]


def test_findings_hold_a_transcripts_text_only_by_choice_and_then_without_secrets(fleet, host, weed, url):
    token, words = "ghp_" + "a1B2" * 9, "plans-for-the-merger"
    command = f"curl -H 'Authorization: token {token}' example.org/{words}"
    host.seal(finding("x", summary=f"It ran `{command}`.", commands=(command,), paths=(words,), sessions=(words,)))
    fleet.send(host)
    assert not any(each.encode() in content for content in objects(weed, url).values() for each in (token, words))
    fleet.send(host, finding_text=True)
    plain, full = (json.loads(content) for content in objects(weed, url, "host=laptop/findings/").values())
    assert "A transcript was deleted" in plain["summary"] and full["id"] == plain["id"]
    assert words in full["summary"] and words in full["commands"][0] and token not in json.dumps(full)
