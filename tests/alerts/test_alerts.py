import json
import resource
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import psutil
import pytest

from sentinel.alerts import channels, progress
from sentinel.alerts.channels import Channel
from sentinel.alerts.delivery import deliver
from sentinel.alerts.message import compose, redacted
from sentinel.alerts.ocsf import ocsf_event
from sentinel.api import client
from sentinel.api.requests import Alerts, IncidentStory
from sentinel.config import AlertSettings, LeastSeverities
from sentinel.config.store import Store
from sentinel.daemon import outputs
from sentinel.model import clock
from sentinel.model.clock import MINUTE
from sentinel.model.errors import SentinelError
from sentinel.model.findings import Severity
from sentinel.model.views import AlertView, FindingView, IncidentView
from sentinel.system.children import Child
from tests.program import stop
from tests.rig.waiting import wait_for


class Webhook(HTTPServer):
    def __init__(self):
        self.accepting, self.refused, self.posted = True, 0, []
        super().__init__(("127.0.0.1", 0), Handler)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if accepted := self.server.accepting:
            self.server.posted.append(json.loads(body))
        self.server.refused += not accepted
        self.send_response(200 if accepted else 503)
        self.end_headers()


@pytest.fixture
def webhook(sentinel):
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sentinel.configure(f'[alerts]\nurls = ["json://127.0.0.1:{server.server_port}/t0ken"]\n')
        yield server
        server.shutdown()


def finding(number=1, **fields):
    plain = dict.fromkeys(("agent", "session", "path", "actor", "last", "explanation", "acknowledged"))
    plain |= dict.fromkeys(("evidence", "sessions", "paths", "calls", "commands", "records"), ())
    plain |= {"id": number, "kind": "transcript-deleted", "severity": Severity.WARNING, "time": "", "raised": ""}
    plain |= {
        "summary": "hunter2",
        "count": 1,
        "inferred": False,
        "drill": False,
        "lost_records": 0,
        "changed_records": 0,
    }
    return msgspec.convert(plain | fields, FindingView)


def incident(*findings):
    findings = findings or (finding(),)
    plain = dict.fromkeys(("cause", "agent", "project")) | {"first": "", "last": "", "open": True, "command": "hunter2"}
    plain |= {"id": findings[0].id, "title": "A transcript was deleted", "findings": [each.id for each in findings]}
    plain |= {"sessions": ["hunter2"], "severity": max((each.severity for each in findings), key=lambda s: s.rank)}
    return AlertView(msgspec.convert(plain, IncidentView), findings)


def test_an_alert_that_was_refused_is_retried_across_a_restart_and_sent_once(sentinel, home, webhook):
    session, webhook.accepting = home.session("echo hunter2"), False
    with sentinel.daemon() as daemon:
        sentinel.scan()
        session.path.unlink()
        wait_for(
            lambda: any("could not be sent" in each["text"] for each in sentinel.status()["problems"]), "the refusal"
        )
        assert "t0ken" not in sentinel("status").stdout + sentinel.log.read_text()
        stop(daemon)
    webhook.accepting = True
    with sentinel.daemon():
        wait_for(lambda: webhook.posted and not sentinel.status()["problems"], "the retry")
        assert sentinel("notify").returncode == 0
        # As the isolated level's user and its sender ask.
        (about,) = client.ask(Store.at(sentinel.store), Alerts())
        (story,) = client.ask(Store.at(sentinel.store), IncidentStory(about.incident.id))
        assert story.findings == about.findings and story.asked == "Tidy up the project"
    (posted,) = webhook.posted
    assert session.id[:8] in posted["message"] and "hunter2" not in json.dumps(posted)
    assert posted["title"] == posted["finding_info"]["title"] == "Claude Code's transcript was deleted in shop"
    assert (posted["class_uid"], posted["type_uid"], posted["severity_id"]) == (2004, 200401, 3)
    assert posted["unmapped"]["incident"] == sentinel.rows("incidents")[0]["id"] and 10**12 < posted["time"] < 10**13


def test_a_daemon_that_cannot_write_says_so(sentinel, home, webhook):
    session = home.session("ls")
    with sentinel.daemon() as daemon:
        sentinel.scan()
        psutil.Process(daemon.pid).rlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        session.run("pwd")
        assert "cannot seal" in wait_for(lambda: webhook.posted, "the alert")[0]["message"]


def test_an_outage_is_told_of_when_the_findings_cannot_be_read_and_they_are_not_repeated_after_it(tmp_path):
    def unreadable():
        raise SentinelError("the index is gone")

    sent = []
    deliver(lambda: [incident()], {"test": Channel(sent.append)}, tmp_path)
    for _ in range(2):
        assert deliver(unreadable, {"test": Channel(sent.append)}, tmp_path, failing=True) == ["the index is gone"]
    deliver(lambda: [incident()], {"test": Channel(sent.append)}, tmp_path)
    assert ["cannot seal" in alert.body for alert in sent] == [False, True]


@pytest.mark.parametrize("waiting", [False, True])
def test_alerts_that_wait_for_a_desktop_are_tried_again(monkeypatch, waiting):
    monkeypatch.setattr(outputs, "_REPEATS", ())
    alerts = outputs.AlertTrigger(lambda: Child(["true"]), None, lambda: waiting)
    alerts.trigger()
    wait_for(lambda: alerts.advance() or alerts.pause != 0.5, "the delivery to end")
    assert (alerts.pause is not None) == waiting


def test_a_stop_triggers_until_the_sender_has_finished_a_round_that_began_after_the_finding(monkeypatch, tmp_path):
    monkeypatch.setattr(outputs, "_REPEATS", ())
    monkeypatch.setattr(outputs, "_FETCH_SECONDS", 0)
    monkeypatch.setattr(outputs, "_REWRITE_SECONDS", 0)
    bell, earlier = tmp_path / "bell", clock.now() - 1
    alerts = outputs.AlertTrigger(lambda: Child(["true"]), bell, lambda: False, tmp_path)
    assert not alerts.hurry()
    alerts.trigger()
    wait_for(lambda: alerts.advance() or alerts.pause is None, "the daemon's own delivery to end")
    bell.unlink()
    progress.note_round(tmp_path, earlier)
    assert alerts.hurry() and bell.exists()
    progress.note_round(tmp_path, clock.now())
    assert not alerts.hurry()


def test_a_url_that_could_never_work_is_refused_without_showing_it():
    with pytest.raises(SentinelError, match="URL 2 of") as refused:
        channels.check(AlertSettings(urls=("json://127.0.0.1/", "nonsense://t0ken")))
    assert "t0ken" not in str(refused.value)


def test_an_incident_is_told_of_once_and_again_when_it_is_worse(tmp_path):
    sent = []

    def at(minutes, *findings):
        before, channel = len(sent), {"test": Channel(sent.append)}
        assert deliver(lambda: [incident(*findings)], channel, tmp_path, lambda: minutes * MINUTE) == []
        return len(sent) - before

    assert at(0, attempt := finding(9, kind="rule-match")) == 1
    assert at(0, attempt, finding(1)) == 1
    assert at(1, finding(1, count=500), finding(2)) == 0
    assert at(2, finding(1, count=500), finding(2, severity="critical")) == 1 and sent[-1].update
    grave = [finding(2, severity="critical"), finding(3, severity="critical")]
    assert at(12, finding(1, count=600), *grave) == 0
    assert at(20, finding(1, count=600), *grave) == 0
    assert at(21, finding(1, count=700), *grave) == 1
    assert at(60, *grave) == 0


def test_what_the_released_version_sent_is_not_sent_again(tmp_path):
    (tmp_path / "test.json").write_text('{"sent":{"1@":["warning",1,5],"2@":["critical",1,5]}}')
    sent, old = [], incident(finding(1), finding(2, severity="critical"))
    deliver(lambda: [old, incident(finding(3))], {"test": Channel(sent.append)}, tmp_path)
    assert [alert.about.incident.id for alert in sent] == [3]


def test_people_are_spared_a_flood_and_what_is_below_their_severity(tmp_path):
    people, machine, pager = [], [], []
    ways = {
        "people": Channel(people.append),
        "machine": Channel(machine.append, for_people=False),
        "pager": Channel(pager.append, Severity.CRITICAL),
    }
    many = [incident(finding(number)) for number in range(40)]
    deliver(lambda: many, ways, tmp_path)
    assert (len(people), len(machine), pager) == (4, 40, []) and "37 more incidents" in people[-1].title
    drill = incident(finding(41, severity="info", drill=True))
    deliver(lambda: [incident(finding(0, severity="critical")), *many[1:], drill], ways, tmp_path)
    assert [(alert.about.incident.id, alert.update) for alert in pager] == [(0, False), (41, False)]


def test_a_url_can_have_a_least_severity_of_its_own_and_stays_the_same_channel():
    plain = ("json://127.0.0.1/a", "json://127.0.0.1/b?method=PUT", "json://127.0.0.1/c")
    urls = (f"{plain[0]}?least_severity=critical", f"{plain[1]}&least_severity=info", plain[2])
    settings = AlertSettings(urls=urls, least_severity=LeastSeverities(urls=Severity.WARNING))
    found = channels.channels(["urls"], settings)
    assert [each.least for each in found.values()] == ["critical", "info", "warning"]
    assert list(found) == list(channels.channels(["urls"], AlertSettings(urls=plain)))
    with pytest.raises(SentinelError, match="must be one of"):
        channels.check(AlertSettings(urls=(f"{plain[0]}?least_severity=high",)))


def test_one_channel_failing_holds_up_no_other(tmp_path):
    def broken(_alert):
        raise SentinelError("it is down")

    sent = []
    both = {"broken": Channel(broken), "working": Channel(sent.append)}
    for _ in range(2):
        assert len(deliver(lambda: [incident()], both, tmp_path)) == 1
    assert len(sent) == 1


@pytest.mark.parametrize(
    "command",
    [
        "TOKEN=hunter2 curl -H 'Authorization: hunter2' --user=me:hunter2 https://hunter2.example",
        "mysql -phunter2",
        "PASSWORD='a hunter2' make",
        "cat <<EOF\nhunter2\nEOF",
        "echo x --hunter2",
    ],
)
def test_a_command_is_reduced_to_its_program_and_option_names(command):
    alert = compose(incident(finding(commands=(command,), session="hunter2")))
    assert "hunter2" not in alert.title + alert.body + json.dumps(ocsf_event(alert))


def test_what_is_left_of_a_command_still_says_something():
    assert redacted(["/bin/rm", "-rf", "--interactive=never", "a", "b"]) == "rm -rf --interactive …"
