"""The isolated level's uploader, with SeaweedFS on the container's own loopback."""

import json
import shutil
from importlib import metadata

import pytest

from sentinel.replica.encryption import Identity
from tests.install.using import SECRET, caught_deletion, status
from tests.needs import need
from tests.replica import weed
from tests.rig.debian import VENV
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("installed")

ENDPOINT, URL = "http://127.0.0.1:8333", "s3://evidence/fleet"
AWS = {
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
    "AWS_EC2_METADATA_DISABLED": "true",
}
EXPORT = f"export {' '.join(f'{name}={value}' for name, value in AWS.items())};"
BUCKET = f"""
import boto3
s3 = boto3.Session(*{weed.ADMIN}).client("s3", endpoint_url="{ENDPOINT}", region_name="us-east-1")
s3.create_bucket(Bucket="evidence", ObjectLockEnabledForBucket=True)
rule = {{"DefaultRetention": {{"Mode": "COMPLIANCE", "Days": 1}}}}
lock = dict(ObjectLockEnabled="Enabled", Rule=rule)
s3.put_object_lock_configuration(Bucket="evidence", ObjectLockConfiguration=lock)
"""


def add_boto3(box):
    """From the tests' own environment, since the container has no network."""
    (site,) = (box / VENV).glob("lib/*/site-packages")
    for name in ("boto3", "botocore", "s3transfer", "jmespath", "python-dateutil", "six"):
        for distribution in metadata.distributions(name=name):
            for file in distribution.files:
                if ".." not in file.parts and file.suffix != ".pyc":
                    (site / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file.locate(), site / file)


def start_seaweedfs(box):
    shutil.copy(weed.program(), box / "/usr/local/bin/weed")
    box.write("/root/s3.json", json.dumps(weed.identities()), "root")
    options = "-dir=/srv -s3 -s3.config=/root/s3.json -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false"
    box.sh(f"systemd-run --unit=weed weed server {options} -volume.max=50 -master.volumeSizeLimitMB=64")
    wait_for(lambda: box.sh(": </dev/tcp/127.0.0.1/8333", check=False).returncode == 0, "SeaweedFS")
    box.sh(f"{EXPORT} {VENV}/bin/python", feed=BUCKET)


def test_the_isolated_level_replicates_through_a_unit_of_its_own(container, tmp_path):
    need(weed.program(), "SeaweedFS: run `python -m tests.replica.weed`")
    box, identity = container, Identity.create(tmp_path / "key")
    add_boto3(box)
    start_seaweedfs(box)
    variables = " ".join(f"{name}={value}" for name, value in AWS.items())
    box.sh("mkdir /etc/systemd/system/sentinel-replica@.service.d")
    box.write(
        "/etc/systemd/system/sentinel-replica@.service.d/aws.conf", f"[Service]\nEnvironment={variables}\n", "root"
    )
    box.write("/root/keys", "[default]\naws_access_key_id={}\naws_secret_access_key={}\n".format(*weed.ADMIN), "root")
    table = {"url": URL, "endpoint": ENDPOINT, "credentials_file": "/root/keys", "encrypt_to": identity.recipient}
    lines = "".join(f'{key} = "{value}"\n' for key, value in table.items())
    box.write("/root/settings.toml", f'sensor = "off"\n[replica]\n{lines}', "root")
    install = f"{VENV}/bin/sentinel install --isolated --user dev"
    box.sh(f"{install} --config /root/settings.toml; rm /root/keys")

    finding = caught_deletion(box)
    wait_for(lambda: (now := status(box)["replica"])["last_sent"] and not now["lag_seconds"], "the upload")
    replica = status(box)["replica"]
    assert (replica["host"], replica["lock"]) == ("devbox-dev", "compliance")
    assert box.sh("cat /etc/sentinel/61000/replica-credentials", "dev", check=False).returncode == 1
    assert "sudo systemctl restart sentinel-replica@61000" in box.sh("sentinel replica send", "dev", check=False).stderr
    verified = json.loads(box.sh(f"{EXPORT} sentinel verify --json").stdout)
    assert verified["replica"] == f"{URL}/host=devbox-dev/"

    keys = "AWS_ACCESS_KEY_ID={} AWS_SECRET_ACCESS_KEY={}".format(*weed.ADMIN)
    elsewhere = f"{EXPORT} {keys} AWS_ENDPOINT_URL={ENDPOINT} sentinel"

    def host_with_the_finding():
        host = json.loads(box.sh(f"{elsewhere} fleet {URL} --json", "eve", check=False).stdout)
        return finding["id"] in [each["id"] for each in host["open"]] and host

    host = wait_for(host_with_the_finding, "the finding to reach the fleet")
    assert (host["protection"], host["flags"]) == ("isolated", [])
    assert URL in box.sh(f"{elsewhere} verify --replica {URL}", "dev").stdout  # through the daemon's socket
    box.write("/home/eve/key", (tmp_path / "key").read_text(), "eve")
    box.sh(f"{elsewhere} restore --replica {URL} --identity ~/key --to ~/out", "eve")
    assert box.sh(f"grep -rl {SECRET} ~/out", "eve").stdout

    box.sh("sentinel replica send --again")
    wait_for(lambda: not (box / "/var/lib/sentinel-replica/61000/again").exists(), "the request to be taken")
    box.sh(install)  # an upgrade keeps the credentials, whose original is gone
    assert (box / "/etc/sentinel/61000/replica-credentials").exists()
    box.sh("sentinel uninstall --user dev")
    assert box.sh("find /etc /var/lib -name '*sentinel-replica*' -not -name '*.d'").stdout == ""
