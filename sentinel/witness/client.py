"""Hands a hook's input to Sentinel's daemon. `sentinel connect` copies this file, and an agent runs the copy.

    python3 -I -S client.py AGENT [SOCKETS WATCHED]

The socket lies beside this file, or at the isolated level in SOCKETS, for the users who have a folder in WATCHED.

An agent waits for it wherever client.pl has not done the work. It runs under any Python 3, and imports only what is
built in. It always exits with 0, and prints nothing but a message for the person.
"""

import _socket
import posix
import sys
import time

PATIENCE_SECONDS = 1
# After one wait in vain, hooks are this brief for a while. Their reports stay queued for the daemon all the same.
BRIEF_SECONDS, BRIEF_FOR_SECONDS = 0.02, 60
WAITED_IN_VAIN = b"75"  # the exit status of client.pl when it has sent the input, and had no answer
ERRORS = 3  # on macOS, the descriptor under which the hook's command keeps its standard error
CACHE = posix.environ.get(b"HOME", b"/nonexistent") + b"/.cache/sentinel"
MOST_BYTES = 33 << 20  # a little more than the daemon takes, so that it knows when there was too much
UNSHOWN = (b"ConfigChange", b"PreCompact", b"SessionEnd")  # a message that answers these may not be seen
STOPPED = "Sentinel is not running, so this session is not being sealed or witnessed. See: sentinel status"
SILENT = "Sentinel did not answer in time, so this session may not be witnessed. See: sentinel status"


def main() -> None:
    agent, *place = sys.argv[1:]
    user = str(posix.getuid())
    if place and not posix.access(place[1] + "/" + user, posix.F_OK):
        return
    if posix.environ.get(b"PERL_STATUS") == WAITED_IN_VAIN:
        give_up(PATIENCE_SECONDS, b"")
        return
    folder, name = (place[0], user + ".sock") if place else (sys.argv[0].rpartition("/")[0], "witness.sock")
    # Whoever made a socket is known to the kernel, so the daemon is given the socket, and reads it for itself.
    is_socket = posix.fstat(0).st_mode & 0o170000 == 0o140000
    payload = None if is_socket else read_input()
    daemon = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    # Unlike `settimeout`, these make `connect` wait its turn when the queue is full.
    patience = BRIEF_SECONDS if was_kept_waiting() else PATIENCE_SECONDS
    limit = int(patience).to_bytes(8, sys.byteorder) + int(patience % 1 * 1e6).to_bytes(8, sys.byteorder)
    daemon.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDTIMEO, limit)
    try:
        posix.chdir(folder)  # a socket's path may not be longer than about 100 bytes
        daemon.connect(name)
    except BlockingIOError:
        give_up(patience, payload)
        return
    except OSError:
        tell_once(STOPPED, payload)
        return
    daemon.settimeout(patience)
    try:
        if payload is None:
            daemon.sendmsg([agent.encode() + b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(4))])
        else:
            daemon.sendall(agent.encode() + b"\n" + payload)
            daemon.shutdown(_socket.SHUT_WR)
        # It closes the connection when it has the report. On macOS it may first ask for the hook's outputs.
        if daemon.recv(1):
            outputs = b"".join(number.to_bytes(4, sys.byteorder) for number in (1, ERRORS))
            daemon.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, outputs)])
            daemon.recv(1)
    except _socket.timeout:
        # The daemon may yet read the input, so that is left alone.
        give_up(patience, payload or b"")
    except ConnectionError:
        pass  # it refused the report, and has sealed why


def was_kept_waiting() -> bool:
    try:
        return 0 <= time.time() - posix.stat(CACHE + b"/unanswered").st_mtime < BRIEF_FOR_SECONDS
    except OSError:
        return False


def give_up(patience: float, payload: "bytes | None") -> None:
    if patience == PATIENCE_SECONDS:
        import os

        os.makedirs(CACHE, 0o700, exist_ok=True)
        os.close(os.open(CACHE + b"/unanswered", os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o600))
        tell_once(SILENT, payload)


def read_input() -> bytes:
    with open(0, "rb", closefd=False) as given:
        return given.read(MOST_BYTES)


def tell_once(message: str, payload: "bytes | None") -> None:
    """Prints a message once a session, as a `systemMessage`, which agents show to the person and not the model."""
    import os
    import zlib

    if os.path.samestat(os.fstat(1), os.stat(os.devnull)):  # it runs in the background
        return
    payload = read_input() if payload is None else payload
    if any(b'"hook_event_name":"%s"' % event in payload for event in UNSHOWN):
        return
    session = payload.partition(b'"session_id"')[2].split(b'"')[1:2]
    key = zlib.crc32(session[0] if session else b"%d" % maker_of_input())
    os.makedirs(CACHE + b"/told", 0o700, exist_ok=True)
    os.close(os.open(CACHE + b"/told/%08x" % key, os.O_CREAT | os.O_EXCL, 0o600))  # which fails the second time
    os.write(1, b'{"systemMessage": "%s"}\n' % message.encode())


def maker_of_input() -> int:
    """The agent's pid, for want of its session's id."""
    given = _socket.socket(fileno=posix.dup(0))
    level, option = (_socket.SOL_SOCKET, _socket.SO_PEERCRED) if hasattr(_socket, "SO_PEERCRED") else (0, 2)
    return int.from_bytes(given.getsockopt(level, option, 4), sys.byteorder)


if __name__ == "__main__":
    try:
        main()
    finally:
        posix._exit(0)  # whatever went wrong, and without the interpreter's slow way out
