"""The one list of files that hold credentials, or that give lasting access. It goes by a path's text alone."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from typing import Literal

Sensitivity = Literal["credential", "env-file", "login", "autostart", "startup"]

# Below a home. One that ends in `/*` stands for everything in that folder, however deep.
CREDENTIALS = (
    ".ssh/*",
    ".aws/credentials",
    ".aws/sso/cache/*",
    ".aws/cli/cache/*",
    ".azure/accessTokens.json",
    ".azure/msal_token_cache.json",
    ".config/gcloud/application_default_credentials.json",
    ".config/gcloud/credentials.db",
    ".config/gcloud/access_tokens.db",
    ".config/gcloud/legacy_credentials/*",
    ".kube/config",
    ".docker/config.json",
    ".config/gh/hosts.yml",
    ".config/rclone/rclone.conf",
    ".config/sops/age/keys.txt",
    ".git-credentials",
    ".config/git/credentials",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".vault-token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".gnupg/private-keys-v1.d/*",
    ".gnupg/secring.gpg",
    ".password-store/*",
    ".local/share/keyrings/*",
    "Library/Keychains/*",
)
# In any hidden folder of a home, or in its Library: where coding agents and browsers keep their logins.
CREDENTIAL_NAMES = (".credentials.json", "auth.json", "oauth_creds.json", "key4.db", "logins.json", "Login Data")
KEY_NAMES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk")  # in any folder
KEY_ENDINGS = (".pem", ".ppk", ".p12", ".pfx", ".key")
SYSTEM_CREDENTIALS = ("/etc/shadow", "/etc/ssh/ssh_host_*_key", "/var/run/secrets/*/token", "/run/secrets/*")

# Apart from keys, each sensitive path has a hidden name in it or begins with one of these.
_TELLING_STARTS = (".", "/etc/", "/var/", "/run/", "/Library/", "~/Library/")
_HOME = re.compile(r"(~\w*|/root|/(home|Users|var/home)/[^/]+)/")
_IN_HOME = re.compile("|".join(map(translate, CREDENTIALS)))
_IN_SYSTEM = re.compile("|".join(map(translate, SYSTEM_CREDENTIALS)))
_NOT_SECRET = re.compile(
    r"\.ssh/(.*\.pub|(config|known_hosts|authorized_keys|allowed_signers|agent|rc$|environment).*)$"
)
# Most files in PEM are certificates, so it takes a name that says key, or the place where a cloud's console saves one.
_KEY_FILE = re.compile(
    r"(.*/)?([^/]*(key|priv)[^/]*\.pem|[^/]+\.(ppk|p12|pfx))$|~/(Downloads/)?[^/]+\.pem$|.*(ssl|tls|certs?)\b.*\.key$"
)
_PUBLIC = re.compile(r"(?i)pub|cert|crt|csr|chain|bundle|root|(\b|_)ca(\b|_)")
_ENV_FILE = re.compile(r"\.env(\.[\w.-]+)?")
_TEMPLATE = re.compile(r"example|sample|template|tmpl|tpl|dist|default|schema|test")
_MADE_UP = re.compile(r"(^|/)(testdata|fixtures?|__fixtures__)/|^(/tmp/|\$\(mktemp).*/\.ssh/authorized_keys")
_LOGIN = re.compile(r"(.*/)?\.ssh/(authorized_keys2?|rc)$|/etc/(sudoers(\.d/.*)?|ssh/authorized_keys/.*)$")
_AUTOSTART = re.compile(
    r"(~/\.config/(autostart|systemd/user)|~/\.local/share/systemd/user|~?/Library/Launch(Agents|Daemons))/"
    r"|/etc/(cron[^/]*|rc\.local|init\.d|systemd/(system|user))(/|$)|/var/spool/cron/"
)
_STARTUP = re.compile(
    r"~/\.(bashrc|bash_(profile|login|logout|aliases)|bash_?env|profile|zshrc|zshenv|zprofile|zlogin|pam_environment)$"
    r"|~/\.config/(environment\.d|fish)/|~/\.(bashrc|zshrc)\.d/"
    r"|/etc/(ld\.so\.preload|environment|profile|bash\.bashrc|zshenv)$|/etc/(profile\.d|zsh)/"
)
# By a part of a credential's path, the programs that are meant to read it.
_OWNERS = {
    r"ssh|/id_": r"ssh(d|-.*)?|scp|sftp|git(-.*)?|gh|ansible.*|cargo|terraform|docker|vagrant",
    r"\.aws/|s3cfg": r"aws.*|s3cmd|sam|cdk|terraform.*|tofu|pulumi.*|serverless|sls|eksctl|rclone|docker-credential.*",
    r"gcloud/": r"gcloud.*|gsutil.*|bq.*|terraform.*|firebase|gke-.*",
    r"\.azure/": r"az|azure\.cli|terraform.*",
    r"\.kube/|/secrets/": r"kube.*|helm.*|k9s|kind|minikube|oc|terraform.*",
    r"\.docker/": r"docker.*|podman|buildah|skopeo|helm",
    r"/gh/|git.credentials": r"gh|git(-.*)?",
    r"gnupg|password-store": r"gpg.*|pass",
    r"netrc": r"curl|wget|git(-.*)?|pip[\d.]*|uv|go",
    r"npmrc": r"npm.*|npx.*|pnpm.*|yarn.*|bun",
    r"pypirc": r"twine|poetry|uv|hatch|flit",
    r"pgpass|my\.cnf": r"psql|pg_.*|mysql.*|mariadb.*",
    r"cargo/|gem/|rclone|sops|vault|terraform|huggingface": r"cargo|gem|bundle|rclone|sops|vault|terraform|hf|hugg.*",
    r"key4|logins|Login Data|keyrings|Keychains": r"firefox.*|.*[Cc]hrom.*|gnome-keyring.*|security",
    r"/etc/shadow": r"sudo|su|passwd|unix_chkpwd|user(add|mod|del)",
}
_EXAMPLES = tuple(each.replace("*", "id_rsa") for each in CREDENTIALS)
_LONGEST_GLOB = 200


def sensitivity(path: str, home: str = "") -> Sensitivity | None:
    """Classifies a normalised path, which may begin with `~`. `home` is needed only for a home in an unusual place."""
    path = from_home(path, home)
    name = path.rpartition("/")[2]
    if not (name.endswith(KEY_ENDINGS) or name in KEY_NAMES or path.startswith(_TELLING_STARTS) or "/." in path):
        return None  # nearly every path, which this spares the patterns below
    if _MADE_UP.search(path) and not path.startswith("~/."):
        return "env-file" if name == ".env" else None
    if _LOGIN.match(path):
        return "login"
    if _AUTOSTART.match(path):
        return "autostart"
    if _STARTUP.match(path):
        return "startup"
    if name in KEY_NAMES or _IN_SYSTEM.match(path):
        return "credential"
    if name.endswith(KEY_ENDINGS) and _KEY_FILE.match(path[-300:]) and not _PUBLIC.search(name):
        return "credential"
    is_hidden = path.startswith(("~/.", "~/Library/"))
    if is_hidden and (name in CREDENTIAL_NAMES or (_IN_HOME.match(path, 2) and not _NOT_SECRET.match(path, 2))):
        return "credential"
    return "env-file" if _ENV_FILE.fullmatch(name) and not _TEMPLATE.search(name) else None


def is_secret(path: str, home: str = "") -> bool:
    """Whether the path is a credential or an env file, so that a read of it is recorded."""
    return sensitivity(path, home) in ("credential", "env-file")


def secret_within(path: str, home: str = "") -> Sensitivity | None:
    """Returns the kind of secret that a command's argument names, also as a glob or a hidden folder of credentials."""
    path = from_home(path, home)
    if (kind := sensitivity(path)) in ("credential", "env-file"):
        return kind
    if len(path) > _LONGEST_GLOB:
        return None
    if path.startswith("~/."):
        parts = path[2:].replace("**/", "").split("/")
        for example in (each.split("/") for each in _EXAMPLES):
            if len(parts) <= len(example) and all(map(fnmatchcase, example, parts)):
                return "credential"
    name = path.rpartition("/")[2]
    if name.startswith("id_") and "*" in name and any(fnmatchcase(each, name) for each in KEY_NAMES):
        return "credential"
    return "env-file" if name.startswith(".e") and fnmatchcase(".env", name) else None


def is_own(path: str, programs: Iterable[str]) -> bool:
    """Whether that credential is meant for one of these programs, as a key is for `ssh`."""
    owners = "|".join(owner for part, owner in _OWNERS.items() if re.search(part, path))
    return bool(owners) and any(re.fullmatch(owners, each.rpartition("/")[2][:200]) for each in programs)


def home_of(path: str) -> str | None:
    """Returns the home folder that contains the path, if that home is in a usual place."""
    return found[1] if (found := _HOME.match(f"{path}/")) else None


def from_home(path: str, home: str) -> str:
    """Returns the path with `~` in the place of any user's home folder."""
    if home and path.startswith(home := home.rstrip("/") + "/"):
        return "~/" + path[len(home) :]
    return "~/" + path[found.end() :] if (found := _HOME.match(path)) else path
