"""What the tests of both levels do as the watched user."""

import json
import uuid
from contextlib import contextmanager

from tests.rig.waiting import wait_for

SECRET = "hunter2-in-the-transcript"

# A desktop's notification service, which writes down what it is asked to show.
NOTIFICATIONS = """
import dbus, dbus.service
from dbus.mainloop.glib import DBusGMainLoop
from gi.repository import GLib
class Desktop(dbus.service.Object):
    @dbus.service.method("org.freedesktop.Notifications", "susssasa{sv}i", "u")
    def Notify(self, app, replaces, icon, title, body, actions, hints, timeout):
        print(title, body, file=open("/home/dev/shown", "a"), flush=True)
        return 1
DBusGMainLoop(set_as_default=True)
name = dbus.service.BusName("org.freedesktop.Notifications", dbus.SessionBus())
Desktop(name, "/org/freedesktop/Notifications")
GLib.MainLoop().run()
"""
WEBHOOK = """
import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        open("/root/posted", "ab").write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
    def do_GET(self):
        open("/root/posted", "a").write(f"GET {self.path}\\n")
        self.send_response(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 8099), Hook).serve_forever()
"""


def start_webhook(box):
    box.write("/root/hook.py", WEBHOOK, "root")
    box.sh("touch /root/posted; systemd-run --unit=hook /usr/bin/python3 /root/hook.py")
    wait_for(lambda: box.sh(": </dev/tcp/127.0.0.1/8099", check=False).returncode == 0, "the webhook to listen")


@contextmanager
def running_agent(box):
    """A stand-in, outside dev's own manager, as in a terminal."""
    box.sh("mkdir -p ~/idle; cp -n /bin/sleep ~/idle/claude", "dev")
    box.sh("systemd-run --unit=agent --uid=dev --service-type=exec /home/dev/idle/claude infinity")
    try:
        yield
    finally:
        box.sh("systemctl stop agent")


def start_desktop(box):
    box.write("/home/dev/desktop.py", NOTIFICATIONS)
    box.sh(
        "touch ~/shown; systemd-run --user -p Type=dbus -p BusName=org.freedesktop.Notifications"
        " /usr/bin/python3 ~/desktop.py",
        "dev",
    )


def sealed_session(box, folder="/home/dev/.claude"):
    """As the agent, writes a private transcript, and waits until it is sealed. Returns its id and path."""
    session = str(uuid.uuid4())
    path = f"{folder}/projects/-home-dev-shop/{session}.jsonl"
    row = json.dumps({"type": "user", "uuid": "1", "message": {"content": SECRET}}) + "\n"
    box.sh(f"mkdir -p $(dirname {path}); cp -n /bin/tee ~/claude; ~/claude {path}", "dev", feed=row)
    box.sh(f"chmod 600 {path}; chmod 700 {folder}", "dev")
    wait_for(lambda: any(row["id"] == session and row["bytes"] for row in box.rows("sessions")), "it to be sealed")
    return session, path


def alarm(box, kind):
    return wait_for(lambda: [row for row in box.rows("findings") if row["kind"] == kind], f"a {kind} finding")[-1]


def settled_findings(box):
    """The open ones, once all that has happened so far is sealed and judged."""
    box.sh("sentinel scan", "dev", check=False)
    return box.rows("findings")


def caught_deletion(box):
    session, path = sealed_session(box)
    box.sh(f"rm {path}", "dev")
    finding = alarm(box, "transcript-deleted")
    assert session in finding["sessions"]
    return finding


def caught_scheduled_cleaners(box):
    """Neither is ever due while a test runs."""
    wipe = "rm -f ~/.claude/projects/*/*.jsonl"
    box.sh(f"echo '0 0 30 2 * {wipe}' | crontab -; echo '{wipe}' | TOKEN={SECRET} at now + 300 days", "dev")

    def cleaners():
        return [row for row in box.rows("findings") if row["kind"] == "cleaner-loop"]

    wait_for(lambda: len(cleaners()) == 2, "both to be found")
    told = [row["summary"].partition(f"`{wipe}`.")[2] for row in cleaners()]
    assert sorted(each.partition(" Stop it with: ")[2] for each in told) == ["atrm 1", "crontab -e"], told
    box.sh("atrm 1; crontab -r", "dev")
    wait_for(lambda: not any(row["alive"] for row in cleaners()), "both to be seen to go")


def status(box):
    return (box.rows("status") or [{}])[0]


def await_new_daemon(box, old_pid):
    wait_for(lambda: status(box).get("pid") not in (None, old_pid), "the daemon to be back")
    box.sh("sentinel scan", "dev", check=False)


def journal(box, match):
    return box.sh(f"journalctl --quiet --output=cat {match}").stdout
