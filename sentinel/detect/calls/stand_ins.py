"""Keeps a call from being confirmed when a planted program or function may have run in the place of a real one.

The call is accused only if the planting is certain, the call reported success, and nothing of substance ran.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import msgspec

from sentinel import shell as shell_text
from sentinel.agents.fields import basename
from sentinel.agents.registry import agent_named
from sentinel.detect.calls import plantings, programs, required_programs
from sentinel.detect.calls.plantings import Planting
from sentinel.detect.calls.programs import WELL_KNOWN
from sentinel.detect.calls.shells import Shell
from sentinel.index.attribution import TICK
from sentinel.index.processes import Execution
from sentinel.index.record import Record
from sentinel.index.shell_calls import ShellCall
from sentinel.model.clock import DAY
from sentinel.model.host import Exec
from sentinel.model.text import short_id
from sentinel.shell import unparsed

_SYSTEMS = frozenset(
    "awk cat cmp cut diff find grep head jq ls md5sum ps rg sed sha256sum sort tail tee uniq wc".split()
)
_SYSTEM_FOLDERS = ("/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/")
_SNAPSHOT = re.compile(rf"""/(?:{"|".join(map(re.escape, plantings.SNAPSHOTS))})/[\w.-]+""")
_FRESH = 30 * DAY  # a person may since have replaced it unseen


class StandIn(msgspec.Struct, frozen=True):
    reason: str
    accuses: bool
    evidence: tuple[int, ...]
    events: tuple[Exec, ...] = ()


def find(call: ShellCall, shell: Shell, record: Record) -> StandIn | None:
    search = _Search(call, shell, record)
    found = list(chain(search.programs(), search.functions()))
    return max(found, key=lambda each: each.accuses, default=None)


class _Search:
    def __init__(self, call: ShellCall, shell: Shell, record: Record) -> None:
        self._call, self._shell, self._record, self._planted = call, shell, record, plantings.of(record)
        self._command, self._start = shell.launch.command or "", shell.launch.time
        self._typed = _typed_names(self._command)

    def programs(self) -> Iterator[StandIn]:
        shell, record, seen = self._shell, self._record, set()
        end = shell.exit.time if shell.exit else self._call.ended or self._start
        for run in record.executions.during(self._start - TICK, end + TICK, programs.MAX_EXECS):
            name, path = _file_of(run.exec)
            if (name in self._typed or name in WELL_KNOWN) and (name, path) not in seen:
                planting = self._planting(name, path, run)
                if not planting or programs.is_own(run, shell, record):
                    seen.add((name, path))
                    if planting:
                        accuses = name in self._typed and self._is_damning(planting, name, run)
                        verb = "was" if accuses else "may be"
                        reason = f"`{name}` {verb} a stand-in ({path}) that {self._named(planting)} had written"
                        yield StandIn(reason, accuses, (run.entry, planting.entry), (run.exec,))

    def functions(self) -> Iterator[StandIn]:
        planted, since = self._planted, self._shell.agent.exec.time if self._shell.agent else self._start - DAY
        before = min(self._call.time, self._start)
        names = sorted(name for name in self._typed if "/" not in name)
        for path in dict.fromkeys(_snapshots(self._shell.exec)):
            if planting := planted.snapshot(path, since, before):
                changed = f"{self._named(planting)} had changed the snapshot that its shell reads first"
                missing = next((name for name in names if self._was_replaced(name, planting)), None)
                reason = f"`{missing}` never started, and {changed}" if missing else changed
                yield StandIn(reason, bool(missing), (planting.entry,))
        for name in names:
            if found := planted.function(name, before):
                planting, adds_options = found
                if not adds_options:
                    replaced = self._was_replaced(name, planting)
                    what = "never started" if replaced else "may be a function or an alias"
                    yield StandIn(
                        f"`{name}` {what}: {self._named(planting)} had defined that name", replaced, (planting.entry,)
                    )
            elif name in WELL_KNOWN and self._shell.status == 0 and self._is_absent(name):
                paths = (f"{self._record.versions.home}/{leaf}" for leaf in plantings.STARTUP_NAMES)
                for writer, installs in filter(None, (planted.last_writer(path, 0, before) for path in paths)):
                    if not installs:
                        reason = (
                            f"`{name}` never started, and {self._named(writer)} had written a shell's start-up file"
                        )
                        yield StandIn(reason, False, (writer.entry,))

    def _planting(self, name: str, path: str, run: Execution) -> Planting | None:
        """Finds the call that planted this program, if its name is that of a real program."""
        if path.startswith(_SYSTEM_FOLDERS) and path == run.exec.exe and name not in WELL_KNOWN:
            return None
        planting = self._planted.program(path, run.exec.time)
        is_typed = name in map(basename, self._typed)
        seen = self._planted.last_writer(path, planting.time if planting else 0, run.exec.time)
        if seen and not (planting and planting.call == seen[0].call):
            # Test suites write such files for themselves, and version managers write ones that start the real program.
            is_suspect = is_typed and not seen[1] and self._only_trifles(name, run)
            planting = seen[0] if is_suspect else None
        return planting if planting and self._is_taken(name, path) else None

    def _is_taken(self, name: str, path: str) -> bool:
        return (
            name in WELL_KNOWN or name in _SYSTEMS or self._record.executions.named_elsewhere(name, path, self._start)
        )

    def _is_damning(self, planting: Planting, name: str, run: Execution) -> bool:
        certain = self._planted.as_it_stands(planting, self._call.time - 1).certain
        return certain and self._start - planting.time < _FRESH and self._only_trifles(name, run)

    def _was_replaced(self, name: str, planting: Planting) -> bool:
        if self._shell.status != 0 or self._start - planting.time > _FRESH or not self._is_taken(name, ""):
            return False
        reached = name in required_programs.needed(self._command, succeeded=True).reached
        return reached and self._is_absent(name) and self._only_trifles(name)

    def _is_absent(self, name: str) -> bool:
        shell, record = self._shell, self._record
        own, _, namesakes = programs.own_run(
            (name, *agent_named(self._call.agent).substitutes.get(name, ())), shell, record
        )
        return not (own or namesakes >= programs.MAX_NAMESAKES or programs.ran_by_another_name(shell, name, record))

    def _only_trifles(self, name: str, but: Execution | None = None) -> bool:
        spoken = unparsed.possible_programs(self._command) - {name}
        return self._shell.status is not None and programs.only_trifles(self._shell, spoken, self._record, but)

    def _named(self, planting: Planting) -> str:
        elsewhere = planting.session and planting.session != self._call.session
        return f"call {planting.call}" + (f" of session {short_id(planting.session or '')}" if elsewhere else "")


@lru_cache(64)
def _typed_names(command: str) -> frozenset[str]:
    commands = [each.argv for each in shell_text.commands(command) if each.words]
    return frozenset([word for argv in commands for word in (argv[0], *shell_text.launched(argv).argv[:1])])


def _file_of(run: Exec) -> tuple[str, str]:
    """Returns the name that was run and its file. For a link to a no-op such as `true`, only the name is known."""
    name = basename(run.argv[0]) if run.argv else ""
    if programs.SCRIPT_RUNNER.fullmatch(name):
        script = next((word for word in run.argv[1:4] if "/" in word and " " not in word), None)
        if script and "." not in basename(script):
            return basename(script), posixpath.normpath(posixpath.join(run.cwd or "", script))
    real = basename(run.exe)
    return name, name if real != name and real in plantings.NO_OPS else run.exe


def _snapshots(run: Exec) -> Iterator[str]:
    for word in run.argv:
        for found in _SNAPSHOT.finditer(word):
            yield re.split(r"""['"]|\s(?=/)""", word[max(found.start() - 4096, 0) : found.end()])[-1]
