"""Stopping a run without spoiling it."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class StopSignals:
    """Turns Ctrl-C and SIGTERM into a KeyboardInterrupt that never falls within an update or a save."""

    def __init__(self) -> None:
        self.received, self._deferring = 0, False

    @contextmanager
    def installed(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring, already_received = True, self.received
        try:
            yield
        finally:
            self._deferring = False
        if self.received and not already_received:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: object) -> None:
        if self.received:
            return
        self.received = number
        if hasattr(signal, "SIGCHLD"):  # The loader's workers may get the signal too, and torch would raise for them.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        log.info("Stopping. The run is saved first.")
        if not self._deferring:
            raise KeyboardInterrupt
