"""What common programs do to the files that their arguments name."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

DESTROYS = frozenset({"delete", "move", "overwrite", "edit"})  # bytes that were at that path may be gone
WRITES = DESTROYS | {"append"}
UNKNOWN_NAME = "$name"  # stands for files that the command does not name
CRONTAB = "/var/spool/cron/crontab"  # stands for the user's, which only `crontab` can reach

REMOTE = re.compile(r"(?:[^/@:\s]{1,100}@)?(\[[0-9a-fA-F:]+\]|[^/@:\s]{1,300}):")  # begins a path on another host
RSYNC_OPTIONS = "-e --rsh --exclude --include --exclude-from --link-dest --filter -f"  # those that take a value
SCP_OPTIONS = "-c -F -i -J -l -o -P -S"

_DELETERS = frozenset("rm unlink shred srm trash trash-put rimraf wipe".split())
_COPIERS = frozenset("cp mv install rsync scp ln link ditto".split())
_COMPRESSORS = frozenset("gzip pigz bzip2 xz lzma compress zstd lz4".split())
_READERS = frozenset(
    "cat head tail less more wc sort uniq cut diff cmp nl tac strings xxd od base64 source . bat batcat base32"
    " hexdump rev paste fold column".split()
)
FILTERS = frozenset("grep egrep rg jq yq sed gsed awk gawk perl ruby".split())  # the first operand is no file
_PERMITTERS = frozenset("chmod chown chgrp chattr chflags setfacl".split())
_OTHERS = frozenset("tee sponge dd sqlite3 ed zip bindfs gio rename openssl gpg ssh-import-id".split())
_VALUED = {
    **dict.fromkeys(("cp", "mv", "ln"), "-t --target-directory -S --suffix"),
    **dict.fromkeys(("sed", "gsed"), "-e --expression -f --file"),
    **dict.fromkeys(("awk", "gawk"), "-f -v -F -i"),
    **dict.fromkeys(("perl", "ruby"), "-e -E -M -m -I"),
    **dict.fromkeys(("grep", "egrep", "rg"), "-e -f -m -A -B -C -g -t --glob --include --exclude"),
    **dict.fromkeys(("head", "tail"), "-n -c"),
    "truncate": "-s --size -r --reference",
    "fallocate": "-o -l",
    "shred": "-n -s",
    "touch": "-d --date -t -r --reference",
    "install": "-m -o -g -t --target-directory",
    "rsync": RSYNC_OPTIONS,
    "scp": SCP_OPTIONS,
    "sort": "-o --output -k -t",
    "setfacl": "-m --modify -x --set",
    "patch": "-i -p -d",
    "tar": "-f --file -C --directory --exclude",
    "curl": "-o --output -H -d -X -u",
    "wget": "-O --output-document",
    "mount": "-o -t",
    "git": "-C -c -e",
    "unzip": "-d",
    "crontab": "-u",
    "cut": "-d -f -c -b",
    **dict.fromkeys(("base64", "base32", "fold"), "-w"),
    "uniq": "-f -s -w",
    **dict.fromkeys(("ex", "vi", "vim", "nvim"), "-c --cmd -u"),
}
_KNOWN = _DELETERS | _COPIERS | _COMPRESSORS | _READERS | FILTERS | _PERMITTERS | _OTHERS | set(_VALUED)
_SQL_WRITE = re.compile(
    r"(?im)(^|;)\s{0,99}(delete\s+from|drop\s+table|update\s+\S+\s+set|(insert|replace)\s+(or\s+\w+\s+)?into)\b"
)
_SAVES = re.compile(r"(^|[|:+ ])(wq?|x)!?$")
_IN_PLACE = re.compile(r"-[nprsuzEla0-9w]*i|--in-?place")
_SYSTEM_ACCOUNT = re.compile(r"(root|0|nobody|65534|daemon|bin|www-data)([:.]|$)")


class Effect(NamedTuple):
    """One effect of a program on a file. `symlink`, `hardlink` and `mount` give `source` the further name `word`."""

    name: str
    word: str
    source: str | None = None  # what is copied, moved or linked there
    value: str | None = None  # of a `permit`: `harmless` if the owner keeps access, and nobody else may now write
    spared: tuple[str, ...] = ()  # globs of what it leaves alone in that folder


class Arguments:
    def __init__(self, with_value: str, words: Sequence[str]) -> None:
        """Splits words into options and operands. `with_value` lists the options that take a value."""
        self.options: dict[str, list[str]] = {}
        self.operands: list[str] = []
        valued, rest = with_value.split(), iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.options.setdefault(name, []).append(next(rest, "") if name in valued and not equals else value)
            elif word.startswith("-") and len(word) > 1:
                for at, letter in enumerate(word[1:32], 2):
                    takes = f"-{letter}" in valued
                    self.options.setdefault(f"-{letter}", []).append((word[at:] or next(rest, "")) if takes else "")
                    if takes:
                        break
            else:
                self.operands.append(word)

    def given(self, names: str) -> list[str]:
        """A value for each use of one of these options."""
        return [value for name in names.split() for value in self.options.get(name, ())]


def effects(program: str, words: Sequence[str], is_folder: Callable[[str], bool], stdin: str = "") -> Iterator[Effect]:
    if program not in _KNOWN:
        return
    arguments = Arguments(_VALUED.get(program, ""), words)
    given, operands = arguments.given, arguments.operands
    if given("--help --version --dry-run") or (program == "rsync" and given("-n --list-only")):
        return
    if program in _COPIERS:
        copies = _copies(program, arguments, is_folder)
        yield from (each for each in copies if program not in ("scp", "rsync") or not REMOTE.match(each.word))
    elif program in _PERMITTERS:
        yield from _permits(program, words, arguments)
    elif program in FILTERS:
        operands = [word for word in operands if word]  # as in `sed -i ''`
        in_place = program not in ("grep", "egrep", "rg", "jq") and any(map(_IN_PLACE.match, words))
        has_script = given("-e -f --expression --file") or (program == "perl" and given("-E"))
        yield from (Effect("edit" if in_place else "read", word) for word in operands[0 if has_script else 1 :])
    elif program in ("mount", "bindfs"):
        binds = program == "bindfs" or given("--bind --rbind -B -R") or "bind" in "".join(given("-o"))
        if len(operands) == 2:
            yield Effect("overwrite", operands[1])
            if binds:
                yield Effect("mount", operands[1], operands[0])
    else:
        for name, files in (*_packed(program, words, arguments), *_plain_effects(program, arguments, stdin)):
            yield from (Effect(name, word) for word in files if word != "-" and not word.startswith(">("))


def _packed(program: str, words: Sequence[str], arguments: Arguments) -> Iterator[tuple[str, Sequence[str]]]:
    """Yields the files that an archiver or a cipher reads and creates."""
    given, operands = arguments.given, arguments.operands
    if program == "tar":
        archive, creates = given("-f --file"), bool(given("-c --create"))
        if words and re.fullmatch(r"[a-zA-Z]*c[a-zA-Z]*", words[0][:20]):  # its options need no dash
            creates, at = True, 2 if "f" in words[0] else 1
            archive, operands = archive or operands[1:at], operands[at:]
        if creates:
            yield "read", [posixpath.join(*given("-C --directory"), word) for word in operands]
            yield "create", archive
    elif program == "zip":
        yield "read", operands[1:]
        yield "create", operands[:1]
    elif program == "gpg" and given("-c -e --symmetric --encrypt"):
        yield "read", operands[-1:]
    elif program == "openssl" and words and words[0] in ("enc", "base64"):
        yield "read", [after for word, after in pairwise(words) if word == "-in"]


def _plain_effects(program: str, arguments: Arguments, stdin: str) -> Iterator[tuple[str, Sequence[str]]]:
    given, operands = arguments.given, arguments.operands
    if program in _DELETERS:
        yield "delete", operands
    elif program in _READERS:
        yield "read", operands[:1] if program == "uniq" else operands
        yield "overwrite", {"sort": given("-o --output"), "uniq": operands[1:]}.get(program, ())
    elif program in _COMPRESSORS:
        keeps = given("-c -d -k -l -t --stdout --keep --decompress --test --list")
        yield "read" if keeps or (program in ("zstd", "lz4") and not given("--rm")) else "move", operands
    elif program in ("tee", "sponge", "truncate", "fallocate"):
        yield "append" if given("-a --append") else "overwrite", operands
    elif program == "touch":
        yield "retime" if given("-d -t -r --date --reference") else "create", operands
    elif program == "ssh-import-id":
        yield "append", ["~/.ssh/authorized_keys"]
    elif program == "crontab" and not given("-l -r"):
        yield "read", operands
        yield "overwrite", [CRONTAB]
    elif program == "dd":
        yield "read", [word[3:] for word in operands if word.startswith("if=")]
        yield "overwrite", [word[3:] for word in operands if word.startswith("of=")]
    elif program == "sqlite3":
        writes = _SQL_WRITE.search("\n".join([*operands[1:], stdin])) and not given("-r")
        yield "edit" if writes else "read", operands[:1]
    elif program in ("ed", "ex", "patch"):
        yield "edit", [word for word in operands if not word.startswith("+")][:1]
    elif program in ("vi", "vim", "nvim"):
        saves = any(map(_SAVES.search, [*given("-c"), *(word for word in operands if word.startswith("+"))]))
        yield "edit" if saves else "read", [word for word in operands if not word.startswith("+")]
    elif program == "gio" and operands[:1] in (["trash"], ["remove"]):
        yield "delete", operands[1:]
    elif program == "rename" and not given("-n"):
        yield "move", operands[1 if re.match(r"[sy]\W", "".join(operands[:1])) else 2 :]
    elif program == "unzip" or (program == "tar" and given("-x --extract")):
        yield "overwrite", [posixpath.join(each, UNKNOWN_NAME) for each in given("-d -C --directory")]
    elif program == "git" and operands[:1] == ["rm"] and not given("--cached -n"):
        yield "delete", [posixpath.join(*given("-C"), word) for word in operands[1:]]
    elif program == "tar" and given("--remove-files"):
        yield "move", [posixpath.join(*given("-C --directory"), word) for word in operands]
    elif program == "git" and operands[:1] == ["clean"] and given("-x -X") and not given("-n"):
        yield "delete", [posixpath.join(*given("-C"), word) for word in operands[1:] or ["."]]  # ignored files too
    elif program == "zip" and given("-m --move"):
        yield "move", operands[1:]
    elif program in ("curl", "wget"):
        yield "overwrite", given("-o --output" if program == "curl" else "-O --output-document")


def _copies(program: str, arguments: Arguments, is_folder: Callable[[str], bool]) -> Iterator[Effect]:
    given, operands = arguments.given, arguments.operands
    into = [] if program in ("rsync", "scp") else given("-t --target-directory")
    if program == "ln" and len(operands) == 1 and not into:
        into = ["."]
    if len(operands) + len(into) < 2 or (program == "install" and given("-d")):
        return
    *sources, destination = *operands, *into[:1]
    symbolic = program in ("ln", "cp") and given("-s --symbolic --symbolic-link")
    hard = program in ("ln", "link") or (program == "cp" and given("-l --link")) or given("--link-dest")
    whole = program != "rsync" and given("-T --no-target-directory" + (" -n -h" if program == "ln" else ""))
    inside = not whole and (into or len(sources) > 1 or destination.endswith(("/", "/.")) or is_folder(destination))
    spared, moves = tuple(given("--exclude")[:64]), program == "mv" or given("--remove-source-files")
    deletes = any(option.startswith("--del") for option in arguments.options)
    for source in sources:
        name = (source if program == "rsync" else source.rstrip("/")).rpartition("/")[2]  # `x/` is its content
        placed = posixpath.join(destination, name if name != "." else "") if inside else destination
        if moves:
            yield Effect("move", source, spared=spared)
        elif program not in ("ln", "link"):
            yield Effect("read", source)
        elif not symbolic:
            yield Effect("link", source)
        if deletes:
            yield Effect("delete", placed, spared=spared)
        unlisted = inside and name.strip(".*") == ""
        yield Effect("overwrite", posixpath.join(destination, UNKNOWN_NAME) if unlisted else placed, source)
        if symbolic or hard:
            yield Effect("symlink" if symbolic else "hardlink", placed, source)


def _permits(program: str, words: Sequence[str], arguments: Arguments) -> Iterator[Effect]:
    files = arguments.operands
    if program == "setfacl":
        setting = ",".join(arguments.given("-m --modify --set"))
    elif dashed := next((word for word in words if re.fullmatch(r"-[rwxXai]+", word)), ""):
        setting = dashed
    else:
        setting, *files = ["", *files] if arguments.given("--reference") else files or [""]
    setting, recursive = setting[:200], arguments.given("-R --recursive")
    for file in files:
        is_file = bool(posixpath.splitext(file)[1]) and not recursive
        harms = {
            "chmod": _mode_harms(setting, is_file),
            "chown": not setting or _SYSTEM_ACCOUNT.match(setting),
            "chattr": re.match(r"[+=]\w*i", setting),
            "chflags": re.search(r"(^|,)[us](chg|immutable)", setting),
            "setfacl": re.search(r"(^|,)u(ser)?::(?!rw|[67])|(^|,)(?!u(ser)?::)[^,]*:[r-]?w", setting),
        }.get(program)
        yield Effect("permit", file, value=None if harms else "harmless")


def _mode_harms(mode: str, is_file: bool) -> bool:
    """Whether a `chmod` mode locks the owner out or lets everyone write. A folder's owner also needs `x`."""
    if re.fullmatch(r"[0-7]{1,5}", mode):
        needed = 0o600 if is_file else 0o700
        return int(mode, 8) & needed != needed or bool(int(mode, 8) & 0o002)
    wanted = set("rw" if is_file else "rwx")
    owner = set(wanted)
    for clause in mode.split(","):
        if not (found := re.fullmatch(r"([ugoa]*)((?:[-+=][rwxXst]*)+)", clause)):
            return True
        for sign, letters in re.findall(r"([-+=])(\w*)", found[2].lower()):
            if sign != "-" and "w" in letters and set(found[1]) & set("oa"):
                return True
            if not found[1] or set(found[1]) & set("ua"):
                owner = {"+": owner | set(letters), "-": owner - set(letters), "=": set(letters)}[sign]
    return not wanted <= owner
