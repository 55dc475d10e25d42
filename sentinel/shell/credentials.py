"""Which words of a command are credentials, going by the program that they are given to.

A program counts wherever it stands among the words. That finds it behind any wrapper, such as `kubectl exec` or `ssh`,
and in a sentence that quotes the command.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentinel.shell.syntax import Command, Variable, Word, commands, parse

_CUT = "…"  # ends a command that was shortened
_MAX_DEPTH = 4
_MAX_STAGES = 8  # of a pipeline, from what prints a credential to what reads it
_BLOCK = 2000
_MAX_LINE = 4 * _BLOCK
_MAX_MENTIONS = 16  # of programs in one command


class _Takes(NamedTuple):
    """How a program is given a credential."""

    options: str = ""  # the options whose value is a credential
    attached: str = ""  # the same, but only in the same word: `mysql -p shop` asks for the password
    pairs: str = ""  # whose value is a name, a separator and the credential
    separator: str = ":"
    operand: int | None = None  # the credential's position among the operands
    fewest: int = 2  # operands, for one of them to be a credential
    needs: str = ""  # a pattern for a word without which none of this holds
    input: bool = False  # it reads a credential from standard input
    spelt: bool = False  # its options are whole words, so that `-keyout` is not `-k eyout`
    leading: bool = False  # its options end at its first operand, which is another program


def _each(programs: str, *takes: _Takes) -> dict[str, tuple[_Takes, ...]]:
    return dict.fromkeys(programs.split(), takes)


_LOGIN = _Takes("-p", needs="login", input=True)
_STORES = _Takes("-b --body --value --secret-string", needs="secrets?|secretsmanager|put-parameter", input=True)
_PROGRAMS = {
    **_each("mysql mysqldump mysqladmin mysqlimport mysqlsh mysqlpump mariadb mariadb-dump", _Takes(attached="-p")),
    **_each("7z 7za 7zz rar unrar", _Takes(attached="-p -hp")),
    **_each("redis-cli valkey-cli keydb-cli redis-benchmark", _Takes("-a")),
    **_each("mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell", _Takes("-p")),
    **_each("useradd usermod groupadd rdesktop rabbitmqadmin ncftpget ncftpput", _Takes("-p")),
    **_each("sqlcmd bcp isql zip unzip ipmitool mosquitto_pub mosquitto_sub", _Takes("-P")),
    **_each("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami", _Takes("-w")),
    **_each("snmpget snmpwalk snmpset snmpbulkwalk", _Takes("-c -A -X")),
    **_each("docker podman nerdctl buildah skopeo helm oras crane cf oc argocd fly", _LOGIN, _STORES),
    **_each("az aws gh glab gcloud wrangler", _LOGIN, _STORES),
    **_each("chpasswd passwd smbpasswd vncpasswd kinit cryptsetup", _Takes(input=True)),
    **_each("smbclient rpcclient", _Takes(pairs="-U --user", separator="%")),
    **_each("http https xh", _Takes(pairs="-a --auth")),
    **_each("kubectl", _Takes(pairs="--from-literal", separator="=", needs="secret")),
    **_each("curl", _Takes("--oauth2-bearer", pairs="-u --user -U --proxy-user -E --cert"), _Takes("-b --cookie")),
    **_each("openssl", _Takes("-k -K -hmac", spelt=True), _Takes(operand=-1, needs="passwd")),
    **_each("htpasswd", _Takes(operand=-1, needs=r"-\w*b\w*"), _Takes(needs=r"-\w*i\w*", input=True)),
    **_each("mosquitto_passwd", _Takes(operand=-1, needs="-b")),
    **_each("rabbitmqctl", _Takes(operand=-1, needs="add_user|change_password|authenticate_user")),
    **_each("vault bao", _Takes(operand=-1, needs="login|unseal", input=True)),
    **_each("security", _Takes("-w -p -P", needs=r"add-\w+-password|\w+-keychain|import")),
    **_each("sudo", _Takes(needs=r"-[a-zA-Z]*S|--stdin", input=True)),
    **_each("sshpass", _Takes("-p", leading=True)),
    **_each("ldappasswd", _Takes("-w -s -a")),
    **_each("ssh-keygen", _Takes("-N -P")),
    **_each("lftp", _Takes(pairs="-u", separator=",")),
    **_each("ab", _Takes(pairs="-A -P")),
    **_each("plink pscp", _Takes("-pw")),
    **_each("twine", _Takes("-p", needs="upload")),
    **_each("cargo", _Takes(operand=1, needs="login", input=True)),
    **_each("ngrok", _Takes(operand=-1, needs="(add-)?authtoken")),
    **_each("mkpasswd", _Takes(operand=-1, input=True, fewest=1)),
    **_each("ConvertTo-SecureString", _Takes(operand=0, fewest=1)),
    **_each("dscl", _Takes(operand=-1, needs="-passwd")),
    **_each("net", _Takes(operand=2, needs="user", fewest=3)),
    **_each("xfreerdp wlfreerdp", _Takes(attached="/p:")),
    **_each("sqlplus expdp impdp", _Takes(operand=0, separator="/", fewest=1)),
    **_each("etcdctl", _Takes(pairs="--user")),
    **_each("mc", _Takes(operand=-1, needs="alias", fewest=6)),
    **_each("qpdf", _Takes("--encrypt")),
    **_each("wpa_passphrase", _Takes(operand=1)),
}
_SECRET_NAME = r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd|auth|credentials?)"
# What any program may be given.
_HEADER = re.compile(rf"(?i)(?:-H|--header=)?[\w-]*(?:{_SECRET_NAME}|signature|session)[\w-]*: *(\S.*)")
_SETTING = re.compile(rf"(?i)[^\s=-][^\s=]*{_SECRET_NAME}|pass(?:word)?|token|secret")
_FROM_INPUT = re.compile(r"--(?:[a-z-]*(?:password|token|key|secret)-stdin|with-(?:token|api-key)|passphrase-fd(=0)?)")
_BEFORE_PASSWORD = {"redis-cli": "auth", "valkey-cli": "auth", "mysqladmin": "password", "nmcli": "password"}
_CONFIGURES = frozenset({"set", "config", "configure"})
_HERE_DOCUMENT = re.compile(r"""<<-? ?['"]?(\w+)""")
_LIST_SIGN = re.compile(r"""\[(?=['"])|(?<=['"])(?:,(?=\s*['"])|\])""")  # arguments, as JSON or a program lists them
_PRINTERS = ("echo", "printf", "yes")
# Only text with one of these is parsed.
_CLUES = (
    rf"(?:{'|'.join([*_PROGRAMS, *_BEFORE_PASSWORD])})['\"]?[ \t]|chpasswd|-H|--header|{_FROM_INPUT.pattern}",
    rf"(?:{'|'.join(_CONFIGURES)}) [^\n]{{0,200}}?(?i:{_SECRET_NAME})['\"]? ",
    rf"(?:{'|'.join(_PRINTERS)}) [^\n]{{0,400}}?{_CUT}",
)
_MENTION = re.compile(rf"(?<![\w.-])(?=[a-zC7-])(?:{'|'.join(_CLUES)})")


def in_arguments(argv: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each credential, with the number of the word that holds it. An empty word is no credential."""
    for at, takes in _programs(argv):
        yield from ((at + 1 + number, value) for number, value in _taken(takes, argv[at + 1 :]) if value)
    before = {_BEFORE_PASSWORD.get(_name(word)) for word in argv}
    configures = not _CONFIGURES.isdisjoint(argv)
    for at, word in enumerate(argv[1:], 1):
        previous = argv[at - 1]
        if (previous in ("-H", "--header") or word.startswith(("-H", "--header="))) and (
            header := _HEADER.fullmatch(word[:_MAX_LINE])
        ):
            yield at, header[1]
        elif previous.lower() in before:
            yield from (each for each in enumerate(argv[at : at + 2], at) if each[1])  # a user's name may come first
        elif configures and at == len(argv) - 1 and _SETTING.fullmatch(previous[-200:]) and not word.startswith("-"):
            yield from [(at, word)] if word else []


def in_text(text: str) -> set[tuple[int, int]]:
    """Where the credentials lie in a script, or in any text that quotes commands, whole or shortened."""
    found, text = set[tuple[int, int]](), _LIST_SIGN.sub(" ", text)
    for start, end in set(_candidates(text)):
        source = text[start:end]
        broken = end - start <= _MAX_LINE and parse(source).broken
        closers = ["'", '"', *(f"\n{name}" for name in _HERE_DOCUMENT.findall(source)[-1:])] if broken else []
        for closer in ("", *closers):  # what a shortened command may lack
            found |= {(start + first, min(start + last, end)) for first, last, _ in _in_script(source + closer, 0)}
    return found


def _candidates(text: str) -> Iterator[tuple[int, int]]:
    """The stretches that may be commands. Prose around one can derail the parser, so each is also tried alone."""
    reached = 0
    for mention in _MENTION.finditer(text):
        at = mention.start()
        if not reached:
            yield 0, len(text)
        if at < reached:
            continue
        block = at - at % _BLOCK  # the mentions of one block share their limits, which keeps the cost linear
        floor, ceiling = max(block - _BLOCK, 0), min(block + 3 * _BLOCK, len(text))
        for edges in ("`", "\n", "\n`"):
            start = max(floor, *(text.rfind(edge, floor, at) + 1 for edge in edges))
            end = min((place for edge in edges if (place := text.find(edge, at, ceiling)) >= 0), default=ceiling)
            yield start, end
        yield at, end
        if (printer := max(text.rfind(f"{name} ", start, at) for name in _PRINTERS)) >= 0:
            yield printer, end
        reached = min(end, at + _BLOCK)


def _in_script(source: str, depth: int) -> Iterator[tuple[int, int, str]]:
    found = commands(source)
    assigned = {word.text.partition("=")[0]: word for each in found for word in (*each.assignments, *each.words)}
    for word, value in _secret_words(found, depth, source.rstrip("'\"").endswith(_CUT)):
        if variables := [part for part in word.parts if isinstance(part, Variable) and part.text in value]:
            settings = (assigned[each.name] for each in variables if each.name in assigned)
            literal = (each for each in settings if all(isinstance(part, str) for part in each.parts))
            yield from (_placed(source, each, text) for each in literal if (text := each.text.partition("=")[2]))
        expands = [part.text for part in word.parts if not isinstance(part, str)]
        if not any(value.endswith(each) for each in expands) and (value := value.removesuffix(_CUT)):
            yield _placed(source, word, value)


def _placed(source: str, word: Word, value: str) -> tuple[int, int, str]:
    """Returns the span of `value` in the source, or of the whole word if quotes or escapes break the value up."""
    at = source.rfind(value, word.start, word.end)
    return (at, at + len(value), value) if at >= 0 else (word.start, word.end, value)


def _secret_words(found: Sequence[Command], depth: int, cut: bool) -> Iterator[tuple[Word, str]]:
    for number, command in enumerate(found):
        argv = command.argv
        yield from ((command.words[at], value) for at, value in in_arguments(argv))
        first = number
        while first and found[first - 1].joint == "|" and number - first < _MAX_STAGES:
            first -= 1
        feeder = found[first] if first < number else None
        if _reads_one(argv):
            for each in (command, feeder):
                yield from [(each.input, each.input.text.strip())] if each and each.input else []
            yield from ((word, word.text) for word in _printed(feeder))
        elif cut and number == len(found) - 1:  # what would have read it may be cut off
            printed = _printed(command) or _printed(feeder)
            yield from ((word, word.text) for word in printed if len(printed) == 1 and " " not in word.text)
        for word in filter(None, (*command.words, command.input)) if depth < _MAX_DEPTH else ():
            if " " in word.text and _MENTION.search(word.text):  # as `sh -c`, `eval` and `ssh` are given
                yield from ((word, value) for _, _, value in _in_script(word.text, depth + 1))


def _printed(command: Command | None) -> list[Word]:
    names = [_name(word) for word in command.argv] if command else []
    at = next((at for at, name in enumerate(names) if name in _PRINTERS), None)
    if command is None or at is None:
        return []
    return [word for word in command.words[at + 1 :] if not re.fullmatch(r"-[neE]+|(%s|\\n|:)+", word.text)]


def _reads_one(argv: Sequence[str]) -> bool:
    return any(takes.input for _, takes in _programs(argv)) or any(map(_FROM_INPUT.fullmatch, argv))


def _programs(argv: Sequence[str]) -> Iterator[tuple[int, _Takes]]:
    places = [at for at, word in enumerate(argv) if _name(word) in _PROGRAMS]
    for at in places[:_MAX_MENTIONS]:
        for takes in _PROGRAMS[_name(argv[at])]:
            if not takes.needs or any(re.fullmatch(takes.needs, word[:40]) for word in argv[at + 1 :]):
                yield at, takes


def _taken(takes: _Takes, words: Sequence[str]) -> Iterator[tuple[int, str]]:
    options, pairs, operands = takes.options.split(), takes.pairs.split(), []
    numbered = enumerate(words)
    for at, word in numbered:
        if attached := next((each for each in takes.attached.split() if word.startswith(each)), None):
            yield at, word.removeprefix(attached)
        elif not word.startswith("-"):
            if takes.leading:
                return
            operands.append((at, word))
        elif given := _option(word, [*options, *pairs], takes.spelt):
            option, value = given
            at, value = (at, value) if value else next(numbered, (at, ""))
            yield at, _of_pair(value, takes.separator) if option in pairs else value
    if takes.operand is not None and len(operands) >= takes.fewest:
        at, word = operands[takes.operand]
        yield at, word.partition("/")[2] if takes.separator == "/" else word


def _option(word: str, names: Sequence[str], spelt: bool) -> tuple[str, str] | None:
    """Returns the option of `names` that `word` is, and its value if that is in the same word."""
    name, _, value = word.partition("=")
    if name in names:
        return name, value
    if spelt:
        return None
    if word[:2] in names:
        return word[:2], word[2:]
    last = f"-{word[-1]}"
    return (last, "") if last in names and re.fullmatch(r"-[a-zA-Z]{2,5}", word) else None  # as in `curl -sSu`


def _of_pair(value: str, separator: str) -> str:
    """With an empty password, as in `curl -u KEY:`, the name is the credential."""
    name, separated, password = value.partition(separator)
    return password or (name if separated or name.endswith(_CUT) else "")


def _name(word: str) -> str:
    return word.rpartition("/")[2]
