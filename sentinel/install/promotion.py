"""Carries a user-level store over to the isolated level, where it goes on in a new log with a new key.

An agent could forge the old store, so root only connects a pipe: one end reads as the watched user, and the other
checks and writes as the service's account.
"""

import fcntl
import os
import pwd
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import msgspec

from sentinel.config.store import Store
from sentinel.install.program import PYTHON
from sentinel.install.steps import as_account
from sentinel.ledger import earlier_runs, transfer
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import MAX_BODY, Kind, draft
from sentinel.model.errors import SentinelError, Tampered, describe
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.runs import PROMOTION
from sentinel.replica.anchors import finding_keys
from sentinel.system import wire
from sentinel.system.sqlite_files import READ_ERRORS
from sentinel.verify import anchors
from sentinel.verify.store import check_carried_over


class _Header(msgspec.Struct, frozen=True):
    keys: dict[str, bytes]
    doubts: list[tuple[Severity, str]]


def promote(user: pwd.struct_passwd, service: pwd.struct_passwd, old: Path, new: Path, home: str) -> None:
    command = [str(PYTHON), "-I", "-m", __name__]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "give", old], stdin=subprocess.DEVNULL, **piped, **as_account(user)) as giver:  # type: ignore[call-overload]
        taken = subprocess.run(
            [*command, "take", new, home], stdin=giver.stdout, capture_output=True, **as_account(service)
        )
        giver.stdout.close()
        complaint = (giver.stderr.read() or taken.stderr).decode(errors="replace").strip()
    if taken.returncode:
        raise SentinelError(
            f"The store at {old} could not be carried over, and is as it was: {complaint} No service is installed now."
        )
    subprocess.run([*command, "retire", old], stdin=subprocess.DEVNULL, **as_account(user))


def _give(store: Path, out: IO[bytes]) -> None:
    with (store / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SentinelError("`sentinel run` is writing it. Stop that, then install again.") from None
        doubts = []
        with suppress(Tampered, *READ_ERRORS):  # the other end finds the damage, and says so
            with closing(Reader.open(store)) as ledger:
                found, known = anchors.compare(ledger, anchors.kept(store, None)), set(finding_keys(ledger))
                doubts = [(Severity.CRITICAL, each.text) for each in found.conflicts]
                doubts += [(Severity.WARNING, each.text) for each in found.strangers if each.key not in known]
            if not transfer.settle(store):
                raise SentinelError("Another command is reading it. Install again when that is done.")
        wire.send(out, _Header({path.name: path.read_bytes() for path in store.glob("signing-*.key")}, doubts))
        for chunk in transfer.read_file(store):
            wire.send(out, chunk)
        wire.send(out, b"")


def _take(store: Store, home: Path, source: IO[bytes]) -> None:
    with store.claimed():
        header: _Header = wire.receive(source, _Header, MAX_BODY)
        (staged := store.scratch).mkdir()
        transfer.write_files(staged, header.keys, iter(lambda: wire.receive(source, bytes, 2 * MAX_BODY), b""))
        doubts = [(severity, text[:500]) for severity, text in header.doubts[:16]]
        try:
            with closing(Reader.open(staged)) as ledger:
                check_carried_over(ledger)
                earlier_runs.check_home(earlier_runs.last_start(ledger), home)
        except Tampered as error:
            text = f"The user-level store failed verification, so it was not carried over: {error}"
            doubts.append((Severity.CRITICAL, text))
            shutil.rmtree(staged)
            staged.mkdir()
            Writer.create(staged)
        with closing(Writer.open(staged)) as writer:
            writer.start_log(PROMOTION)
            found = [
                Finding(f"promotion:{writer.size}:{number}", "store-tampered", severity, clock.now(), text, ())
                for number, (severity, text) in enumerate(doubts)
            ]
            writer.append([draft(Kind.FINDING, Ruling(finding)) for finding in found])
        transfer.put_in_place(staged, store.path)


def _retire(store: Path) -> None:
    """Deletes the old store's signing keys and renames it, so that its log can never have two endings."""
    for key in store.glob("signing-*.key"):
        key.unlink()
    store.rename(store.with_name(f"{store.name}.promoted-{clock.now() // clock.SECOND}"))


def main() -> None:
    os.umask(0o077)
    try:
        match sys.argv[1:]:
            case ["give", store]:
                _give(Path(store), sys.stdout.buffer)
            case ["take", store, home]:
                _take(Store.at(Path(store)), Path(home), sys.stdin.buffer)
            case ["retire", store]:
                _retire(Path(store))
    except BrokenPipeError:
        os._exit(1)  # the other end says why
    except Exception as error:
        sys.exit(describe(error))


if __name__ == "__main__":
    main()
