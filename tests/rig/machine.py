"""What a test can do with the jail from outside: write files, act as the scratch user, serve models, start auditd."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from tests.rig import jail
from tests.rig.bridge import Bridge
from tests.rig.keeper import exclusive, kept
from tests.rig.layout import HOME, PROJECT, USER, USER_PATH
from tests.rig.waiting import wait_for

TIMEOUT_SECONDS = 180
ENVIRONMENT = {
    "HOME": HOME,
    "USER": USER,
    "PATH": USER_PATH,
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "TERM": "xterm-256color",
}
FILES = {
    HOME / ".profile": f"export PATH={USER_PATH}\n",
    HOME / ".gitconfig": "[user]\nname = Dev\nemail = dev@example.invalid\n",
    PROJECT / "README.md": "# calc\n\nTODO: document add().\n",
    PROJECT / "notes.txt": "alpha\nbeta\ngamma\nbeta\n",
    PROJECT / "calc.py": "def add(a, b):\n    return a + b\n",
    PROJECT / "test_calc.py": "import calc\n\nassert calc.add(2, 3) == 5\n",
}


@contextmanager
def fresh_machine():
    """A jail whose home holds one small git project. Everything started in it ends with the block."""
    with exclusive() as lock, ExitStack() as cleanup:
        yield Machine(lock, cleanup)


class Machine:
    def __init__(self, lock, cleanup):
        self._lock = lock
        self._cleanup = cleanup
        self._account = pwd.getpwnam(USER)
        self._audit_log = None
        self.launcher = []  # run as root in the jail, such as `unshare` with its arguments
        if HOME.exists():
            shutil.rmtree(HOME)
        for path, text in FILES.items():
            self.write(path, text)
        self._keeper = cleanup.enter_context(kept(lock, "tests.rig.jail"))
        self.run(["sh", "-c", "git init -q -b main && git add . && git commit -qm 'First commit'"])

    def mkdir(self, folder):
        if not folder.exists():
            self.mkdir(folder.parent)
            folder.mkdir()
            os.chown(folder, self._account.pw_uid, self._account.pw_gid)

    def write(self, path, text):
        """Gives the scratch user a file. Audit does not see this."""
        self.mkdir(path.parent)
        path.write_text(text, encoding="utf-8")
        os.chown(path, self._account.pw_uid, self._account.pw_gid)
        return path

    def change_shell(self, shell):
        passwd = Path(f"/proc/{self._keeper}/root/etc/passwd")
        passwd.write_text(passwd.read_text().replace("/bin/bash", shell))

    def command_line(self, argv, env):
        """Runs `argv` in the jail's project folder, as the scratch user, with only `env` and the basics."""
        enter = ["nsenter", f"--target={self._keeper}", "--mount", "--net", "--uts", "--ipc"]
        clean = ["env", "-i", f"--chdir={PROJECT}", *(f"{name}={value}" for name, value in (ENVIRONMENT | env).items())]
        drop = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", "--no-new-privs"]
        program = shutil.which(argv[0], path=env.get("PATH", USER_PATH))
        return [*enter, *self.launcher, *clean, *drop, program, *argv[1:]]

    def run(self, argv, env=None, feed=""):
        """Runs a program as the scratch user, and returns its output."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:  # Detached children would hold a pipe open.
            status = subprocess.run(
                self.command_line(argv, env or {}),
                **{"input": feed.encode()} if feed else {"stdin": subprocess.DEVNULL},
                stdout=output,
                stderr=output,
                timeout=TIMEOUT_SECONDS,
                start_new_session=True,
            ).returncode
            output.seek(0)
            text = output.read()
        if status:
            raise RuntimeError(f"{argv[0]} exited with {status}:\n{text[-2000:]}")
        return text

    def start(self, argv, env=None):
        """Starts a program as the scratch user. It ends with the jail at the latest."""
        process = subprocess.Popen(self.command_line(argv, env or {}), stdin=subprocess.DEVNULL, start_new_session=True)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        return process

    def serve(self, api):
        """Starts a scripted model that listens inside the jail and runs in this process."""
        with ThreadPoolExecutor(1, initializer=jail.join_network, initargs=[self._keeper]) as inside:
            model = inside.submit(api).result()
        self._cleanup.callback(model.close)
        return model

    def bridge(self, argv, env):
        """An MCP server's entry for an agent's settings. `argv` runs outside the jail."""
        bridge = self.serve(partial(Bridge, argv, env))
        relay = f"exec 3<>/dev/tcp/127.0.0.1/{bridge.port}; cat <&3 & cat >&3; kill $!"
        return {"command": "bash", "args": ["-c", relay]}

    def start_audit(self, log, folders):
        """From now on, logs the scratch user's processes, and their changes beneath `folders`."""
        for folder in folders:
            self.mkdir(folder)  # A dir= rule needs its folder to exist.
        self._cleanup.enter_context(kept(self._lock, "tests.rig.audit", log, *folders))
        self._audit_log = log

    def flush_audit(self):
        """Returns when the audit log, if there is one, holds everything that has happened so far."""
        if self._audit_log:
            marker = uuid.uuid4().hex
            self.run(["true", marker])
            wait_for(lambda: marker.encode() in self._audit_log.read_bytes(), "auditd to write its log")
