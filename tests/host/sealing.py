"""Stands in for the service: works an AuditLog, and keeps what a store would."""

import msgspec

from sentinel.host.audit.log import AuditLog
from sentinel.model.entries import MAX_BODY, Kind
from sentinel.model.host import HostBatch, Span
from tests.host.records import USER, log


class Store:
    def __init__(self, uid=USER):
        self.uid = uid
        self.now = 0.0
        self.drafts = []
        self.reader = None

    def start(self, *paths, follow=True):
        self.reader = AuditLog(paths, self.uid, self.known(), follow=follow, clock=lambda: self.now)
        return self.work()

    def work(self, after=0.0):
        self.now += after
        self.drafts += self.reader.step()
        while self.reader.behind:
            self.drafts += self.reader.step()
        return self

    def stop(self):
        self.drafts += self.reader.close()
        return self

    def scan(self, *paths):
        return self.start(*paths, follow=False).stop()

    def batches(self):
        assert all(len(draft.body) <= MAX_BODY for draft in self.drafts)
        return [msgspec.json.decode(draft.body, type=HostBatch) for draft in self.drafts if draft.kind == Kind.HOST]

    def known(self):
        """What a restart learns: the SPANS entries, and the last batch."""
        listed = (msgspec.json.decode(draft.body, type=list[Span]) for draft in self.drafts if draft.kind == Kind.SPANS)
        spans = [span for spans in listed for span in spans] + [batch.span for batch in self.batches()[-1:]]
        furthest = {}
        for span in spans:
            before = furthest.pop((span.first, span.start), span)
            furthest[span.first, span.start] = max(before, span, key=lambda span: (span.last, span.end))
        return list(furthest.values())

    @property
    def spans(self):
        return sorted(self.known(), key=lambda span: (span.start, span.first))

    @property
    def ranges(self):
        return [(span.first, span.last) for span in self.spans]

    @property
    def events(self):
        batches = self.batches()
        assert all(batch.span.holds(event.serial, event.time) for batch in batches for event in batch.events)
        return [event for batch in batches for event in batch.events]

    @property
    def serials(self):
        return [event.serial for event in self.events]


def append(path, *events):
    with path.open("ab") as file:
        file.write(log(*events))
