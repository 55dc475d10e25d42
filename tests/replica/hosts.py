"""Hosts with real ledgers and keys, and no home to watch."""

import shutil
from contextlib import closing

from sentinel.api import shipments, uploader
from sentinel.config.store import Store
from sentinel.index import database as index
from sentinel.index.builder import Builder
from sentinel.ledger.reader import Reader
from sentinel.ledger.writer import Writer
from sentinel.model import clock
from sentinel.model.entries import Draft, Kind, draft
from sentinel.model.findings import Finding, Ruling, Severity
from sentinel.model.runs import Heartbeat
from sentinel.replica.progress import Progress


class Host:
    def __init__(self, folder):
        self.store = Store.at(folder)
        if not self.store.ledger.exists():
            folder.mkdir(parents=True)
            Writer.create(folder)

    def writer(self):
        return closing(Writer.open(self.store.path))

    def seal(self, *drafts):
        with self.writer() as writer:
            writer.append(drafts or [beat()])
            return writer.size - 1

    def copy(self, folder):
        """With its signing key, as root or a backup would have it."""
        shutil.copytree(self.store.path, folder)
        return Host(folder)

    @property
    def key(self):
        with closing(Reader.open(self.store.path)) as ledger:
            return ledger.logs()[-1].key

    def entries(self):
        with closing(Reader.open(self.store.path)) as ledger:
            return list(ledger.entries(0, ledger.size()))

    def send(self, settings, **options):
        return uploader.send(self.store, settings, **options)

    def report(self, prefix, times, known=None, drafts=lambda _: [beat()]):
        """Seals and reports again and again, as the uploader would but with one request each. Returns `known`."""
        known = known or Progress(host=prefix.host)
        with self.writer() as writer, closing(index.temporary()) as db:
            builder = Builder(db, writer.reader)
            for number in range(times):
                writer.append(drafts(number))
                builder.catch_up(writer.size)
                shipment = shipments.ship(self.store, writer.reader, lambda: db, uploader.order_for(known))
                if shipment.findings:
                    prefix.put(shipment.findings.name, shipment.findings.data)
                prefix.put(str(shipment.name), shipment.report)
                uploader.remember(known, [shipment.name])
                known.findings = shipment.findings_sent
        return known


def beat():
    return draft(Kind.RUN, Heartbeat(clock.now(), 0))


def data(body, stream=b"A" * 16):
    return Draft(Kind.DATA, body, stream)


def finding(key, severity="warning", summary="A transcript was deleted.", kind="transcript-deleted", **fields):
    return draft(Kind.FINDING, Ruling(Finding(key, kind, Severity(severity), clock.now(), summary, (), **fields)))
