"""python -m sentinel.host.sensor UID CHOICE      serves the daemon on its standard input
python -m sentinel.host.sensor RECORD          serves an installed daemon, on a socket
python -m sentinel.host.sensor --undo UID      removes the audit rules that a killed sensor left
"""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from sentinel.config import SensorChoice, installation
from sentinel.host.sensor.sensing import Sensor
from sentinel.host.sensor.serving import SensorServer
from sentinel.system.sd_notify import Notifier


def main(arguments: list[str]) -> None:
    _at_a_stop(lambda: sys.exit(0))
    match arguments:
        case ["--undo", uid]:
            from sentinel.host.audit.source import remove_rules

            with suppress(OSError):  # this kernel has no audit, or keeps it from us
                remove_rules(int(uid))
        case [uid, choice]:
            _serve(int(uid), msgspec.convert(choice, SensorChoice), None)
        case [record]:
            service = installation.load(Path(record))
            _serve(service.uid, service.sensor, _listen(service.sensor_socket))
        case _:
            sys.exit(__doc__)


def _serve(uid: int, choice: SensorChoice, listener: socket.socket | None) -> None:
    systemd = Notifier()
    with closing(Sensor(uid, choice)) as sensing:
        serving = SensorServer(sensing, listener, systemd)
        if listener is None:
            serving.attach(socket.socket(fileno=0))
        _at_a_stop(serving.stop)
        systemd.ready()
        serving.run()


def _at_a_stop(act: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: act())


def _listen(path: Path) -> socket.socket:
    """Listens on a socket that only root and the sensor's group, which is the daemon's, can reach."""
    os.umask(0o007)
    path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


if __name__ == "__main__":
    main(sys.argv[1:])
