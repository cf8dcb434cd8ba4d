"""Tunes Python's collector of cycles, for the worker and `afternote link`."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_seldom() -> None:
    """Call it once the lexicon is loaded. What is loaded by then is never searched, so forked children share it.

    A batch's findings are all freed with it, so looking among them for cycles is wasted time.
    """
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
