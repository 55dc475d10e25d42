"""What the daemon sends out as it goes: checkpoints and alerts. Neither is ever waited for."""

import threading

from sentinel.model.views import Remark
from sentinel.service import exposure, wire
from sentinel.service.alerts.bell import Bell
from sentinel.service.anchoring import Publisher
from sentinel.service.plan import Options
from sentinel.service.sealer import Sealer


class Telling:
    def __init__(self, options: Options, sealer: Sealer) -> None:
        self._sealer, service = sealer, options.installation
        isolated = service if options.store.isolated_for is not None else None
        ways = ["journal"] if isolated else ["journal" if service else "stderr", "desktop", "urls"]
        courier = wire.python("sentinel", "notify", *options.arguments, *(f"--via={way}" for way in ways))
        self._bell = Bell(courier, isolated.bell if isolated else None)
        self._publisher = Publisher(options.store, sealer.writer) if service else None
        self._sudo: list[Remark] = []
        if service:
            threading.Thread(target=lambda: self._sudo.extend(exposure.ask_sudo(service.uid)), daemon=True).start()

    @property
    def pause(self) -> float | None:
        pauses = (self._bell.pause, self._publisher.pause if self._publisher else None)
        return min((pause for pause in pauses if pause is not None), default=None)

    @property
    def notes(self) -> list[Remark]:
        return [*self._sudo, *filter(None, [self._publisher.problem if self._publisher else None])]

    def advance(self) -> None:
        sealer = self._sealer
        # The couriers read the index, which holds a finding one round after the ledger does.
        if sealer.alarmed is not None and sealer.judging.last.size >= sealer.alarmed:
            sealer.alarmed = None
            self._bell.ring()
            if self._publisher:
                self._publisher.hurry()
        if not sealer.writer.stalled:
            self._bell.advance()
            if self._publisher:
                self._publisher.advance()

    def close(self) -> None:
        self._bell.close()
        if self._publisher:
            self._publisher.advance(at_once=True)
