"""Plans the erasure of a secret: from the records of files, and from the text of every other kind of entry."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from sentinel.erasure import json_strings, lines, masks, reports
from sentinel.erasure.plan import Plan, derived_ids, digest_in_key, digest_places, vault_problem_digests
from sentinel.erasure.secrets import SHORTEST, Secret
from sentinel.index.files import place_of
from sentinel.index.settings_versions import SettingsVersions
from sentinel.ledger import earlier_runs
from sentinel.ledger.operators import Operators, enrolled_key
from sentinel.ledger.reader import Reader
from sentinel.mirror.erased_text import Mask
from sentinel.model.entries import Entry, Kind
from sentinel.model.errors import SentinelError
from sentinel.model.files import FileHistory, Range, merged_ranges
from sentinel.model.host import Bystanders
from sentinel.model.memory import VAULT
from sentinel.model.rules import RuleSet, decode_rules_record
from sentinel.model.text import counted

_THEN = "have Sentinel see that with `sentinel scan`, and erase it then. Nothing was erased."


class SecretPlanner:
    """Plans the erasure of one secret. `plan` may be called again, for the entries that have come since."""

    def __init__(self, secret: Secret, index: sqlite3.Connection, pinned: set[bytes]) -> None:
        """`pinned` are the hashes that pins keep of texts with the secret."""
        self._secret, self._digests = secret, set(pinned)
        self._in_a_vault = False
        self._sessions = dict(index.execute("SELECT stream, session FROM files WHERE session IS NOT NULL"))
        for call, digest, command in index.execute("SELECT id, digest, command FROM calls WHERE command IS NOT NULL"):
            if secret.is_in(command):
                self._add_call(call, digest)
        # A call with no time has nothing of its own to be known by, so its id and digest cover the prompts before it.
        self._timeless: defaultdict[bytes, list[tuple[int, str, str]]] = defaultdict(list)
        query = (
            "SELECT f.stream, c.said, c.id, c.digest FROM calls c JOIN files f ON f.id = c.file WHERE c.time IS NULL"
        )
        for stream, entry, call, digest in index.execute(query):
            self._timeless[stream].append((entry, call, digest))

    def plan(self, ledger: Reader, since: int) -> Plan:
        plan, histories = Plan("secret", ledger.size(), ledger.last_erasure()), ledger.files()
        for where in self._sources(ledger, histories):
            raise SentinelError(where)
        if self._secret.too_short:
            plan.notes.append(f"{counted(self._secret.too_short, 'line')} under {SHORTEST} characters: not looked for.")
        changed = ledger.streams_since(since) if since else None
        for history in histories:
            if changed is None or history.stream in changed:
                self._add_file(plan, ledger, history)
        operators = Operators(ledger)
        for entry in ledger.records(since):
            if entry.kind == Kind.OPERATOR and (action := operators.signed_text(entry)):
                text = action.encode()
                if ranges := merged_ranges([*self._secret.in_record(text), *digest_places(text, self._digests)]):
                    plan.actions[entry.number] = json_strings.cut(text, ranges).decode()
            elif ranges := self._in_entry(entry):
                if entry.kind in (Kind.LOG, Kind.ERASURE):
                    raise SentinelError("That is part of the store's public key or checkpoint, which has to stay.")
                plan.cuts[entry.number] = ranges
                if entry.kind in (Kind.HOST, Kind.PROCESSES):  # the command may well be run again
                    texts = (each.text for each in json_strings.strings(entry.body or b""))
                    self._add_forms(self._mask(plan, entry.number), [entry.body or b"", *texts])
                if entry.kind == Kind.WITNESS and (session := reports.session_of(entry.body)):
                    plan.sessions.add(session)
            if entry.number in plan.actions or entry.number in plan.cuts:
                plan.kinds[entry.kind] += 1
        return plan

    def _add_call(self, call: str, digest: str) -> None:
        self._digests |= {digest[-12:].encode(), *derived_ids([call])}

    def _add_file(self, plan: Plan, ledger: Reader, history: FileHistory) -> None:
        document = place_of(history.location).document
        if history.location.agent == VAULT and self._secret.is_in(history.location.path):
            self._in_a_vault = True
        found = lines.records_with(ledger, history, self._secret.needles, document=document)
        if cuts := lines.by_entry(ledger, history.stream, found.ranges) if found.ranges else None:
            first = min(cuts)
            for entry, call, digest in self._timeless.get(history.stream, ()):
                if entry >= first:
                    self._add_call(call, digest)
            self._in_a_vault = self._in_a_vault or history.location.agent == VAULT
            plan.cuts |= cuts
            plan.kinds[Kind.DATA] += len(cuts)
            plan.bytes += sum(length for ranges in cuts.values() for _, length in ranges)
            plan.paths.append(self._secret.hidden_in(history.location.path))
            if found.in_last and history.present:
                plan.on_disk.append(plan.paths[-1])
                mask = self._mask(plan, first)
                self._add_forms(mask, masks.add_file(mask, ledger, history, found.ranges))
            if history.stream in self._sessions:
                plan.sessions.add(self._sessions[history.stream])

    def _mask(self, plan: Plan, entry: int) -> Mask:
        if not plan.mask:
            plan.mask = Mask(entry, None)
            for form in self._secret.forms:
                plan.mask.add_needle(form)
        return plan.mask

    def _add_forms(self, mask: Mask, chunks: Iterable[bytes]) -> None:
        """Adds the secret as these chunks spell it, since a shell's quoting has no end of forms."""
        for form in {each[at : at + length] for each in chunks for at, length in self._secret.needles.find(each)}:
            mask.add_needle(form)

    def _in_entry(self, entry: Entry) -> list[Range]:
        body = entry.body or b""
        ranges = self._secret.in_record(body)
        if ranges and entry.kind == Kind.FINDING:
            ranges += digest_in_key(body)
        if entry.kind in (Kind.VERDICT, Kind.FINDING, Kind.MEMORY):
            ranges += digest_places(body, self._digests)
        if entry.kind == Kind.MEMORY and self._in_a_vault:
            ranges += vault_problem_digests(body)
        return merged_ranges(ranges)

    def _sources(self, ledger: Reader, histories: list[FileHistory]) -> Iterator[str]:
        """Yields an error message for each place from which Sentinel would seal the secret again at once."""
        secret, started = self._secret, earlier_runs.last_start(ledger)
        if started and secret.in_record(msgspec.json.encode(started)):
            yield f"That is part of the name of a watched or excluded folder. Change that, {_THEN}"
        if secret.is_in(enrolled_key(ledger) or ""):
            yield "That is part of the operator's public key, which has to stay."
        names = [each.location.path for each in histories if each.present]
        names += [each.seen.target for each in histories if each.present and each.seen and each.seen.target]
        for name in (*names, *(skip.location.path for skip in earlier_runs.skips(ledger) if skip.reason)):
            if secret.is_in(name):
                yield f"That is part of the name of {secret.hidden_in(name)}. Rename or delete the file, {_THEN}"
        for path, held in SettingsVersions(ledger).read().lines.items():
            if secret.in_record(msgspec.json.encode(held)):
                yield f"The settings in {secret.hidden_in(path)} hold that text. Take it out, {_THEN}"
        records = (
            decode_rules_record(each.body) for each in ledger.of_kind(Kind.RULES, newest_first=True) if each.body
        )
        rules = next((record for record in records if isinstance(record, RuleSet)), None)
        for file in rules.files if rules else ():
            if secret.in_record(msgspec.json.encode(file)):
                yield f"The rule file {secret.hidden_in(file.path)} holds that text. Take it out, {_THEN}"
        seen = (each.body for each in ledger.of_kind(Kind.PROCESSES, newest_first=True) if each.body)
        scans = (msgspec.json.decode(body, type=Bystanders).jobs for body in seen)
        for job in next((jobs for jobs in scans if jobs is not None), ()):
            if secret.in_record(msgspec.json.encode(job)):
                yield f"A job in {secret.hidden_in(job.origin)} holds that text. Take it out, {_THEN}"
