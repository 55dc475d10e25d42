"""Whom common programs contact, and whether they send anything, going by their arguments."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentinel.shell.effects import REMOTE, RSYNC_OPTIONS, SCP_OPTIONS, Arguments

UNKNOWN_HOST = "$host"
_SSH = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
_CURL_DATA = "-d --data --data-raw --data-binary --data-ascii --data-urlencode --json -F --form --form-string"
_VALUED = {
    "curl": f"{_CURL_DATA} -T --upload-file -H --header -o --output -X --request -u --user -A --user-agent -b --cookie"
    " -c --cookie-jar -e --referer -m --max-time --connect-timeout -w --write-out -x --proxy -K --config -E --cert"
    " --key --cacert --retry --retry-delay -D --dump-header -r --range -C --resolve --url --unix-socket --proto"
    " --max-redirs --limit-rate --output-dir --netrc-file --noproxy --retry-max-time --max-filesize --interface"
    " --oauth2-bearer --aws-sigv4 --connect-to --capath --config --stderr --trace --trace-ascii -U --proxy-user",
    "wget": "-O --output-document -o -P --directory-prefix --post-data --post-file --body-data --body-file --header"
    " --method -U --user-agent -T --timeout -t --tries --user --password -i",
    **dict.fromkeys(("http", "https", "xh"), "-a --auth -o --output --session"),
    **dict.fromkeys(("nc", "ncat", "netcat", "telnet"), "-w -q -p -s -i -x -X -e -c"),
    **dict.fromkeys(("ssh", "mosh"), _SSH),
    **dict.fromkeys(("scp", "sftp"), SCP_OPTIONS),
    "rsync": RSYNC_OPTIONS,
    **dict.fromkeys(("dig", "nslookup", "host", "ping", "traceroute"), "-c -t -p -W -w -i"),
    **dict.fromkeys(("mail", "mailx", "sendmail", "mutt"), "-s -a -A -c -b -f -r"),
    **dict.fromkeys(("socat", "ftp"), "-t -T"),
    **dict.fromkeys(("aws", "gsutil", "gcloud", "rclone"), "--profile --region --endpoint-url --exclude --include"),
    "openssl": "",
    "git": "-C -c -b --branch --depth -m",
    "gh": "-d --desc -f --filename -R --repo",
}
# One of these is a word of any command that sends something. The other programs above are too common to go by.
SENDING_WORDS = frozenset(_VALUED) - {"git", "gh"} | {"gist"}
_INSTALLERS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("npm", "install i ci add update publish")),
    **dict.fromkeys(("pip", "pip3", "pipx", "uv", "poetry"), ("pypi", "install download add sync publish")),
    **dict.fromkeys(("apt", "apt-get"), ("apt", "install update upgrade")),
    "cargo": ("crates", "install add fetch update publish"),
    "go": ("go", "get install download"),
    "brew": ("brew", "install update upgrade"),
    "gem": ("gems", "install push"),
    "docker": ("docker", "pull push login"),
}
_AUTHORITY = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]{0,20}://)?(?:[^/?#\s]{0,500}@)?([^/?#\s]{0,300})")
_SOCKET = re.compile(r"(?i)(?:tcp|udp|openssl|ssl)[46]?(?:-connect|-sendto)?:([^,]+)")
_NO_URL = re.compile(r"\W*|[0-9]{1,5}|[./].*")  # the value of an option that is not listed
_COMPUTED = re.compile(r"\$\(|`")
_LOGS_IN = re.compile(r"(?i)[\w-]{0,40}(authorization|token|key|secret|cookie)[\w-]{0,40}:")
# These patterns tell encoded bytes from words, a commit's id or a checksum.
_RUN = re.compile(r"[A-Za-z0-9+]{20,}=?")
_WORDS_OR_ID = re.compile(r"[A-Za-z][a-z+]*([A-Z][a-z+]{2,})*[0-9]{0,4}|[0-9a-f]{1,64}")
_LONGEST_ID = 64


class Contact(NamedTuple):
    host: str  # with its port if one is given, or a service such as `git:origin` or `registry:npm`
    sends: bool = False
    files: tuple[str, ...] = ()  # that it sends
    relays: bool = False  # it sends what it is fed
    texts: tuple[str, ...] = ()  # the arguments that it sends, in which a command may have put a file's content


def host_of(url: str) -> str:
    """Returns a URL's host and port. The user, password and path are left out, since any may be a secret."""
    found = _AUTHORITY.match(url)
    host = found[1] if found else ""
    if re.search(r"[$`]", host):
        return host if re.fullmatch(r"[\w.:${}-]+", host) else UNKNOWN_HOST
    return host.lower() or UNKNOWN_HOST


def carries_data(url: str) -> bool:
    """Whether the URL itself sends data, even with no body: a command's output, or a long opaque value."""
    path, _, query = url[:2000].partition("?")
    in_path = (each for each in _RUN.findall(path) if each.endswith("=") or len(each) > _LONGEST_ID)
    return bool(_COMPUTED.search(url) or any(in_path)) or _is_opaque(query)


def _is_opaque(text: str) -> bool:
    return not all(_WORDS_OR_ID.fullmatch(each.rstrip("=")) for each in _RUN.findall(text[:2000]))


def socket_of(path: str) -> str | None:
    """The host behind a path such as `/dev/tcp/HOST/PORT`, which the shell itself connects to."""
    found = re.fullmatch(r"/dev/(?:tcp|udp)/([^/]+)/([^/]+)", path)
    return host_of(f"{found[1]}:{found[2]}") if found else None


def contacts(program: str, words: Sequence[str], is_fed: bool) -> Iterator[Contact]:
    """Yields the hosts that a program contacts. `is_fed` means that its input is a pipe, file or here-document."""
    if program in _INSTALLERS:
        registry, verbs = _INSTALLERS[program]
        if set(verbs.split()).intersection([word for word in words if word[:1] != "-"][:2]):
            yield Contact(f"registry:{registry}")
    elif program in _VALUED and not (arguments := Arguments(_VALUED[program], words)).given("--help --version"):
        if program in ("curl", "wget", "http", "https", "xh"):
            yield from _requests(program, arguments, is_fed)
        elif program in ("scp", "rsync", "sftp", "aws", "gsutil", "gcloud", "rclone"):
            yield from _copies(program, arguments.operands)
        elif program in ("git", "gh"):
            yield from _forge(program, arguments.operands, is_fed)
        else:
            yield from _streams(program, arguments, is_fed)


def _requests(program: str, arguments: Arguments, is_fed: bool) -> Iterator[Contact]:
    given, urls = arguments.given, arguments.operands
    if program == "curl":
        data, files, urls = given(_CURL_DATA), given("-T --upload-file"), [*urls, *given("--url")]
        named = (re.fullmatch(r"(?:[\w.\[\]-]*=?@|[\w.-]+=<)([^;]+).*", each, re.DOTALL) for each in data)
        files += [found[1] for found in named if found]
    elif program == "wget":
        data, files = given("--post-data --body-data"), given("--post-file --body-file")
    else:
        items = [word for word in urls if not (word.isalpha() and word.isupper())]
        urls, data = items[:1], [word for word in items[1:] if re.match(r"[\w.\[\]-]*(:?=(?!=)|@)", word)]
        files = [found[1] for word in data if (found := re.fullmatch(r"[\w.-]*=?@(.+)", word))] + ["-"] * is_fed
    headers = (each for each in given("-H --header -A") if not _LOGS_IN.match(each))
    data += [each for each in headers if _COMPUTED.search(each) or _is_opaque(each)]
    data += [each for each in given("-X --request --method") if each.upper() in ("POST", "PUT", "PATCH")]
    own = tuple(each for each in files if each not in ("-", ".", "/dev/stdin") and not each.startswith("<("))
    for url in urls if not given("--unix-socket") else ():
        if not url.startswith("file:") and not _NO_URL.fullmatch(url):
            host = host_of(f"localhost{url}" if url.startswith(":") else url)
            yield Contact(host, bool(data or files or carries_data(url)), own, len(own) < len(files), (*data, url))


def _copies(program: str, operands: list[str]) -> Iterator[Contact]:
    if program not in ("scp", "rsync", "sftp"):
        verbs = (at for at, word in enumerate(operands[:3]) if word in ("cp", "mv", "sync", "copy", "copyto", "rsync"))
        operands = operands[next(verbs, len(operands)) + 1 :]
    hosts = [_remote(word) for word in operands]
    if hosts and (destination := hosts[-1]):
        files = tuple(word for word, host in zip(operands, hosts, strict=True) if not host)
        yield Contact(destination, bool(files), tuple(each for each in files if each != "-"), "-" in files)
    else:
        yield from (Contact(host) for host in hosts if host)


def _remote(word: str) -> str | None:
    if "://" in word:
        return f"{word[:2]}:{host_of(word)}" if word.startswith(("s3:", "gs:")) else host_of(word)
    return host_of(found[1]) if (found := REMOTE.match(word)) else None


def _forge(program: str, operands: list[str], is_fed: bool) -> Iterator[Contact]:
    verb, *rest = operands or [""]
    if program == "gh" and operands[:2] == ["gist", "create"]:
        yield Contact("gist.github.com", True, tuple(each for each in rest[1:] if each != "-"), is_fed)
    elif program == "gh" and verb not in ("", "help", "version", "config", "alias", "completion"):
        yield Contact("github.com")
    elif program == "git" and verb in ("clone", "fetch", "pull", "push", "ls-remote"):
        remote = rest[0] if rest else "origin"
        if host := _remote(remote) or (verb != "clone" and "/" not in remote and f"git:{remote}"):
            yield from (
                [] if remote.startswith("file:") else [Contact(host, verb == "push" and not host.startswith("git:"))]
            )


def _streams(program: str, arguments: Arguments, is_fed: bool) -> Iterator[Contact]:
    operands, given = arguments.operands, arguments.given
    computed = any(map(_COMPUTED.search, operands))
    if program == "socat":
        files = tuple(found[1] for word in operands if (found := re.match(r"(?i)(?:file|open):([^,]+)", word)))
        for found in filter(None, map(_SOCKET.match, operands)):
            yield Contact(host_of(found[1]), is_fed or bool(files), files, is_fed)
    elif program == "openssl":
        if operands[:1] == ["s_client"]:
            yield from (Contact(host_of(each), is_fed, (), is_fed) for each in operands if ":" in each)
    elif program in ("mail", "mailx", "sendmail", "mutt"):
        yield from (Contact(host_of(each), True, tuple(given("-a -A")), is_fed) for each in operands if "@" in each)
    elif program in ("dig", "nslookup", "host", "ping", "traceroute"):
        names = [word for word in operands if "." in word and word[0] not in "@+"]
        yield from (Contact(host_of(name), computed, texts=(name,)) for name in names[:1])
    elif operands and not (program not in ("ssh", "mosh") and given("-l --listen")):
        port = operands[1:2] if program not in ("ssh", "mosh") else given("-p")[:1]
        yield Contact(":".join([host_of(operands[0]), *port]), is_fed, (), is_fed)
