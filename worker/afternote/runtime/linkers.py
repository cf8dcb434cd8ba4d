"""Gives the stages and the supervisor the current linker, as the library may be switched while they run."""

import time

from afternote.errors import AfternoteError
from afternote.linking.linker import Linker
from afternote.logs import log

_RETRY_SECONDS = 60


class LatestLinker:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._next_try = 0.0

    def get(self) -> Linker:
        """A library or model that cannot be opened leaves the old one in use."""
        if time.monotonic() >= self._next_try:
            try:
                self._linker = self._linker.current()
            except (AfternoteError, OSError) as error:
                self._next_try = time.monotonic() + _RETRY_SECONDS
                log.error("cannot switch to the new library", exc_info=error)
        return self._linker
