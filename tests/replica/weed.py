"""A real SeaweedFS on loopback. `python -m tests.replica.weed` installs it from conda-forge, with micromamba."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from tests.rig.layout import PREFIX
from tests.rig.waiting import wait_for

PACKAGE = "seaweedfs=4.18"
FOLDER = PREFIX / "seaweedfs"
ADMIN = ("dummy-admin-id", "dummy-admin-secret")
LIMITED = ("dummy-limited-id", "dummy-limited-secret")  # may do only what a bucket's policy allows


def program():
    return shutil.which("weed", path=f"{FOLDER}/bin{os.pathsep}{os.environ.get('PATH', '')}")


def install():
    if (FOLDER / "bin/weed").exists():
        return
    if not shutil.which("micromamba"):
        sys.exit("SeaweedFS comes from conda-forge. Put micromamba on the PATH, then run this again.")
    PREFIX.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=PREFIX) as cache:
        env = {"MAMBA_ROOT_PREFIX": cache, "CONDA_PKGS_DIRS": f"{cache}/pkgs", "MAMBA_REGISTER_ENVS": "false"}
        command = ["micromamba", "create", "--yes", "--quiet", "-c", "conda-forge", "--prefix", FOLDER, PACKAGE]
        subprocess.run(command, env=os.environ | env | {"XDG_CACHE_HOME": cache}, check=True)


class Weed:
    def __init__(self, folder, port):
        self.folder, self.port, self.endpoint = folder, port, f"http://127.0.0.1:{port}"
        self._clients = {}

    def env(self, credentials=ADMIN, endpoint=None):
        """Leaves boto3 nowhere to look or to go but here."""
        keys = dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), credentials, strict=False))
        return keys | {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_CONFIG_FILE": str(self.folder / "no-aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(self.folder / "no-aws-credentials"),
            "BOTO_CONFIG": str(self.folder / "no-boto-config"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self, credentials=ADMIN):
        import boto3

        if credentials not in self._clients:
            session = boto3.Session(*credentials, region_name="us-east-1")
            self._clients[credentials] = session.client("s3", endpoint_url=self.endpoint)
        return self._clients[credentials]

    def bucket(self, mode="COMPLIANCE", days=30, name=None):
        """`mode` None: Object Lock with no default retention. False: no Object Lock."""
        name, s3 = name or f"b{uuid.uuid4().hex[:12]}", self.client()
        s3.create_bucket(Bucket=name, **({} if mode is False else {"ObjectLockEnabledForBucket": True}))
        if mode:
            lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": mode, "Days": days}}}
            s3.put_object_lock_configuration(Bucket=name, ObjectLockConfiguration=lock)
        return name


@contextmanager
def running():
    """This process's AWS variables lead to it meanwhile."""
    with tempfile.TemporaryDirectory(prefix="weed-") as scratch, ExitStack() as cleanup:
        folder, ports = Path(scratch), _free_ports(8)
        (folder / "s3.json").write_text(json.dumps(identities()))
        names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        command = [program(), "-logtostderr", "server", f"-dir={folder}", "-s3", f"-s3.config={folder}/s3.json"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += [f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"]
        command += ["-s3.port.iceberg=0", "-volume.max=5000", "-master.volumeSizeLimitMB=256"]
        command += ["-volume.minFreeSpace=0", *(f"{name}={port}" for name, port in zip(names, ports, strict=True))]
        cleanup.callback(_remove_sockets, ports)
        log = cleanup.enter_context((folder / "log").open("wb"))
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env={"HOME": scratch})
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        weed = Weed(folder, ports[0])
        cleanup.enter_context(_only(weed.env()))
        wait_for(lambda: process.poll() is not None or _listens(weed.port), "SeaweedFS to listen")
        assert process.poll() is None, (folder / "log").read_text()
        yield weed


def identities():
    def identity(name, keys, **rights):
        return {"name": name, "credentials": [{"accessKey": keys[0], "secretKey": keys[1]}], **rights}

    admin = identity("admin", ADMIN, actions=["Admin", "Read", "Write", "List"])
    return {"identities": [admin, identity("limited", LIMITED)]}


@contextmanager
def _only(variables):
    before = dict(os.environ)
    others = {name: value for name, value in before.items() if not name.upper().startswith("AWS_")}
    os.environ.clear()
    os.environ.update({name: value for name, value in others.items() if not name.lower().endswith("_proxy")})
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _free_ports(count):
    """Below those that the kernel hands out, so that no other test is given one before SeaweedFS has taken it."""
    return list(islice(filter(_is_free, random.SystemRandom().sample(range(15_000, 30_000), 1000)), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _remove_sockets(ports):
    """It puts one in /tmp for each of its gRPC ports, and has no option to put them elsewhere."""
    for port in ports:
        for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
            path.unlink()


if __name__ == "__main__":
    install()
