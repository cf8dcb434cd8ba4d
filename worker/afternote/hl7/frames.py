"""MLLP's framing: 0x0B, a message, 0x1C 0x0D. TCP may split frames or join them."""

import re

from msgspec import Struct

from afternote.hl7.er7 import HEADER_BYTES

START = b"\x0b"
END = b"\x1c\r"
_END = re.compile(rb"\x1c[\r\n]")
# Word processors put 0x0B in text as a line break, so only with a header after it does it begin a frame anew.
_RESTART = re.compile(rb"\x0b(?=MSH\|\^)")


class Frame(Struct, frozen=True):
    body: bytes  # only its beginning, if too large
    too_large: bool = False


class Framer:
    """Keeps at most `limit` bytes and a read, and looks at each byte a fixed number of times."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._searched = 0
        self._discarding = False
        self.within_frame = False

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that `data` completes. One that passes the limit is reported at once, and its rest skipped."""
        self._buffer += data
        frames = []
        while self._enter() and (end := _END.search(self._buffer, self._searched)):
            if not self._discarding:
                frames.append(self._frame(end.start()))
            del self._buffer[: end.end()]
            self._searched, self._discarding, self.within_frame = 0, False, False
        if not self._discarding and len(self._buffer) > self._limit + 1:
            frames.append(self._frame(len(self._buffer)))
            self._discarding = True
        if self._discarding:
            del self._buffer[:-1]
        self._searched = max(len(self._buffer) - 1, 0)
        return frames

    @property
    def held(self) -> int:
        """The bytes of the frame that is still arriving."""
        return len(self._buffer)

    @property
    def head(self) -> bytes:
        return bytes(self._buffer[:HEADER_BYTES])

    def _enter(self) -> bool:
        if not self.within_frame:
            start = self._buffer.find(START)
            self.within_frame = start >= 0
            del self._buffer[: start + 1 if self.within_frame else len(self._buffer)]
        return self.within_frame

    def _frame(self, length: int) -> Frame:
        if length > self._limit:
            return Frame(bytes(self._buffer[: min(HEADER_BYTES, self._limit)]), too_large=True)
        # What comes before a restart was given up by its sender.
        return Frame(_RESTART.split(bytes(memoryview(self._buffer)[:length]))[-1])
