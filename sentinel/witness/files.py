"""Writes and removes the files that agents' settings name: the hooks' client, and the OTLP receiver's certificate."""

import os
import subprocess
import tempfile
from contextlib import suppress
from importlib import resources
from pathlib import Path

from sentinel.model.errors import SentinelError
from sentinel.system.safe_files import write_durably
from sentinel.witness.address import Address

_EXTENSIONS = """\
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[receiver]
subjectAltName = IP:127.0.0.1
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
"""
_OPENSSL = (
    "ecparam -name prime256v1 -genkey -noout -out ca.key",
    "ecparam -name prime256v1 -genkey -noout -out key",
    "req -config conf -new -x509 -sha256 -key ca.key -subj /CN=Sentinel -days 36500 -extensions authority -out ca",
    "req -config conf -new -key key -subj /CN=127.0.0.1 -out request",
    "x509 -req -sha256 -in request -CA ca -CAkey ca.key -set_serial 1 -days 36500 -extfile conf -extensions receiver"
    " -out certificate",
)


def write(address: Address, *, export: bool = False) -> None:
    """Writes the clients, and a certificate if `export`. An existing one is kept, since running agents trust it."""
    address.folder.mkdir(0o755 if address.lookup else 0o700, parents=True, exist_ok=True)
    for path in (address.perl_client, address.client):
        write_durably(path, resources.files("sentinel.witness").joinpath(path.name).read_bytes(), 0o644)
    if export and not has_certificate(address):
        authority, own = _certificates()
        write_durably(address.certificate, authority, 0o644)
        write_durably(address.key, own, 0o600)


def has_certificate(address: Address) -> bool:
    return os.path.exists(address.key) and os.path.exists(address.certificate)


def remove(address: Address) -> None:
    """Removes the witness's files. The isolated level's shared client stays while another user is watched."""
    for path in (address.key, address.certificate):
        path.unlink(missing_ok=True)
    if not address.lookup or all(each == address.folder for each in address.folder.parent.glob("[0-9]*")):
        address.perl_client.unlink(missing_ok=True)
        address.client.unlink(missing_ok=True)
    if not address.lookup:
        address.socket.unlink(missing_ok=True)
        with suppress(OSError):  # it is gone already, or holds something of the user's
            address.folder.rmdir()


def _certificates() -> tuple[bytes, bytes]:
    """An authority whose key is thrown away, and the key and certificate of the one receiver that it vouches for."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("conf").write_text(_EXTENSIONS)
        try:
            for arguments in _OPENSSL:
                subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SentinelError(f"Cannot make a certificate for the log export. It needs openssl: {error}") from None
        return (folder / "ca").read_bytes(), (folder / "key").read_bytes() + (folder / "certificate").read_bytes()
