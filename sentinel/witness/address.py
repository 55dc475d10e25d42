"""Where an agent sends its reports, and the files that it needs for that. The daemon listens once they exist."""

import os
import shlex
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from sentinel.config.installation import ETC, PROGRAM, RUN
from sentinel.system.platform import HERE

# The names of the sockets in a launchd job. Those from systemd are told apart by their family.
HOOK_SOCKET, OTLP_SOCKET = "witness", "otlp"
_FIRST_PORT, _PORTS = 20_000, 12_000  # below those that the system gives to outgoing connections
_PERL = "/usr/bin/perl"  # where it is missing, the hook goes on to Python
_UNAWAITED = "UNAWAITED=1 PERL_SKIP_LOCALE_INIT=1"  # loading a locale is a quarter of Perl's start


@dataclass(frozen=True)
class Address:
    folder: Path
    client: Path
    socket: Path
    lookup: Path | None = None  # the socket of the service that reads /proc for an isolated daemon

    @classmethod
    def of_home(cls, home: str | Path) -> "Address":
        """Returns a home's address. It depends on nothing else, so a hook finds the daemon in any environment."""
        folder = Path(os.path.realpath(home), ".local/state/sentinel/witness")
        return cls(folder, folder / "client.py", folder / "witness.sock")

    @classmethod
    def isolated(cls, uid: int) -> "Address":
        """Returns the isolated level's address. Managed settings are machine-wide, so all users share one client."""
        sockets = Path(f"{RUN}-witness")
        return cls(ETC / str(uid), ETC / "client.py", sockets / f"{uid}.sock", sockets / f"{uid}-lookup.sock")

    @property
    def perl_client(self) -> Path:
        return self.client.with_suffix(".pl")

    @property
    def port(self) -> int:
        return _FIRST_PORT + zlib.crc32(os.fsencode(self.folder)) % _PORTS

    @property
    def endpoint(self) -> str:
        """The OTLP receiver's URL. It uses TLS, so whoever takes the port while the daemon is down is sent nothing."""
        return f"https://127.0.0.1:{self.port}/v1/logs"

    @property
    def certificate(self) -> Path:
        """The only authority that the exporter is to trust."""
        return self.folder / "otlp-ca.pem"

    @property
    def key(self) -> Path:
        """The receiver's key, with its certificate."""
        return self.folder / "otlp-key.pem"

    @property
    def python(self) -> str:
        # Links are not followed: Homebrew removes the folder behind them at each upgrade.
        own = str(PROGRAM / "current/bin/python") if self.lookup else sys.executable
        return HERE.system_python if HERE.system_python and os.path.exists(HERE.system_python) else own

    def hook_command(self, agent: str, *, awaited: bool = True, piped: bool = False) -> str:
        """Returns a hook's shell command, which always succeeds. If `piped`, only the Python client can read it.

        Unless `awaited`, the Perl client ends as soon as the report is queued for the daemon.
        """
        place = [str(self.socket.parent), str(ETC)] if self.lookup else []
        clients = [shlex.join([self.python, "-I", "-S", str(self.client), agent, *place])]
        if not HERE.has_proc:  # the hook's outputs then vouch for it, so they must stay open: see `hooks.py`
            return f"3>&2 {clients[0]} 2>/dev/null || true"
        if not piped:
            perl = shlex.join([_PERL, "-T", str(self.perl_client), agent, *place])
            clients = [perl if awaited else f"{_UNAWAITED} {perl}", f"PERL_STATUS=$? {clients[0]}"]
        return "".join(f"{client} 2>/dev/null || " for client in clients) + "true"
