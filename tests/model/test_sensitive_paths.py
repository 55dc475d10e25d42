import pytest

from sentinel.model.sensitive_paths import CREDENTIALS, SYSTEM_CREDENTIALS, secret_within, sensitivity

KINDS = {
    "credential": "~/.ssh/id_ed25519 /home/a/.ssh/deploy /Users/a/.aws/credentials /root/.netrc /srv/me/.kube/config"
    " /tmp/id_rsa ~/.codex/auth.json /etc/shadow",
    "env-file": ".env /work/shop/.env.production",
    "login": "~/.ssh/authorized_keys /var/lib/git/.ssh/authorized_keys /etc/sudoers.d/dev",
    "autostart": "~/.config/systemd/user/a.service /etc/cron.d/a /var/spool/cron/a /Library/LaunchDaemons/a.plist"
    " /Users/a/Library/LaunchAgents/a.plist",
    None: "~/.ssh/id_ed25519.pub ~/.ssh/config ~/.ssh/known_hosts ~/.aws/config .env.example .env.local.sample"
    " ~/shop/.npmrc ~/shop/auth.json ~/shop/.envrc",
}


@pytest.mark.parametrize(("path", "kind"), [(path, kind) for kind, paths in KINDS.items() for path in paths.split()])
def test_what_a_file_is(path, kind):
    assert sensitivity(path, "/srv/me") == kind


def test_a_glob_or_a_folder_may_hold_secrets():
    assert [secret_within(each) for each in ("~/.ssh", "~/.aws/*", "~/.a?s/cred*", "~/.ssh/id_*")] == ["credential"] * 4
    assert secret_within("~/shop/.env*") == "env-file"
    assert not any(map(secret_within, ("~/.ssh/*.pub", "~/.config/git/ignore", "~", "~/shop/*", "~/.aws/config")))


def test_no_listed_credential_is_passed_over_as_an_ordinary_path():
    listed = [*(f"~/{each}" for each in CREDENTIALS), *SYSTEM_CREDENTIALS]
    assert {sensitivity(each.replace("*", "a")) for each in listed} == {"credential"}
