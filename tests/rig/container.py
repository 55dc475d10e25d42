"""What a test can do in the container: run commands as root or as one of its users, and write files."""

import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.rig import jail
from tests.rig.debian import USERS, VENV
from tests.rig.keeper import kept
from tests.rig.layout import HOME, SYSTEM_PATH, USER_PATH
from tests.rig.rule_cache import IN_HOME, IN_VENV, copy_rule_cache
from tests.rig.waiting import PATIENCE_SECONDS, wait_for


@contextmanager
def booted(folder, wheel):
    """With Sentinel installed from the wheel into dev's own virtualenv."""
    with open(os.devnull) as no_lock, kept(no_lock, "tests.rig.boot", folder):
        box = Container(int((folder / "pid").read_text()))
        wait_for(lambda: box.sh("systemctl is-system-running --wait", check=False).stdout, "the boot")
        wait_for(
            lambda: box.sh("systemctl --user is-system-running", "dev", check=False).stdout.startswith("running"),
            "dev's manager",
        )
        shutil.copy(wheel, box / "/wheels")
        box.sh(f"{VENV}/bin/pip install --no-index --no-deps /wheels/{wheel.name}", "dev")
        copy_rule_cache(box / VENV, IN_VENV)
        copy_rule_cache(box / "/home/dev", IN_HOME)
        yield box


class Container:
    def __init__(self, pid):
        self.pid = pid

    def __truediv__(self, path):
        """Where a path of the container is, seen from outside."""
        return Path(f"/proc/{self.pid}/root{path}")

    def argv(self, script, user="root"):
        uid = USERS.get(user, 0)
        env = [f"PATH=/usr/local/bin:{VENV}/bin:{SYSTEM_PATH}", f"HOME={f'/home/{user}' if uid else '/root'}"]
        env += [f"XDG_RUNTIME_DIR=/run/user/{uid}", "LANG=C.UTF-8"]
        drop = ["setpriv", f"--reuid={uid}", f"--regid={user}", "--init-groups"]
        return [
            "nsenter",
            f"--target={self.pid}",
            "-m",
            "-p",
            "-n",
            "-u",
            "-i",
            "env",
            "-i",
            "--chdir=/",
            *env,
            *drop,
            "bash",
            "-c",
            script,
        ]

    def sh(self, script, user="root", *, check=True, feed=""):
        done = subprocess.run(
            self.argv(script, user), input=feed, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS
        )
        assert not (check and done.returncode) and "Traceback" not in done.stderr, (
            f"{script}\n{done.stdout}{done.stderr}"
        )
        return done

    def rows(self, command, user="dev"):
        """What a `sentinel` command prints with --json."""
        return [
            json.loads(line) for line in self.sh(f"sentinel {command} --json", user, check=False).stdout.splitlines()
        ]

    def write(self, path, text, user="dev"):
        self.sh(f"mkdir -p $(dirname {path}) && cat >> {path}", user, feed=text)

    def main_pid(self, unit, user="root"):
        scope = "--user" if user != "root" else ""
        return int(self.sh(f"systemctl {scope} show --value --property=MainPID {unit}", user).stdout)


class DevsMachine:
    """What the real agents need of a `Machine`, with dev's home in the place of the jail's."""

    def __init__(self, box, cleanup):
        self._box, self._cleanup = box, cleanup

    def write(self, path, text):
        path = Path("/home/dev", path.relative_to(HOME))
        self._box.sh(f"mkdir -p {path.parent} && cat > {path}", "dev", feed=text)

    def run(self, argv, env):
        words = ["env", f"PATH={USER_PATH}", "SHELL=/bin/bash", *(f"{name}={value}" for name, value in env.items())]
        return self._box.sh(f"mkdir -p ~/shop && cd ~/shop && {shlex.join([*words, *argv])}", "dev").stdout

    def serve(self, api):
        with ThreadPoolExecutor(1, initializer=jail.join_network, initargs=[self._box.pid]) as inside:
            model = inside.submit(api).result()
        self._cleanup.callback(model.close)
        return model
