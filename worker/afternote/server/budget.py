"""Limits the memory for messages that are arriving or being stored. The MLLP listener and the hook each have one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

SPENT = "other senders' large messages fill the memory that is set aside for them"

_FREE_BYTES = 2**17  # for each connection, so that ordinary messages are taken however many large ones arrive
_LARGEST_MESSAGES = 2


class Budget:
    def __init__(self, max_message_bytes: int) -> None:
        self._left = _LARGEST_MESSAGES * max_message_bytes

    @contextmanager
    def share(self) -> Iterator[Callable[[int], bool]]:
        """Gives a function by which one connection asks to hold so many bytes in all. False means that it may not."""
        held = 0

        def hold(size: int) -> bool:
            nonlocal held
            more = max(size - _FREE_BYTES, 0) - held
            if more > self._left:
                return False
            held, self._left = held + more, self._left - more
            return True

        try:
            yield hold
        finally:
            hold(0)
