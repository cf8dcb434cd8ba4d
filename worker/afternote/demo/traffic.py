"""Made-up traffic for `afternote demo --serve`: the examples again and again, each time for a new patient."""

import math
import random
import re
import time
from itertools import count

from afternote.demo.notes import CANCELLATION, DEPRESSION, DIABETES, DISCHARGE, DRAFT, MISFILED, Example
from afternote.demo.site import Site
from afternote.store.queues.inbox import Message
from afternote.store.queues.outbox import empty_outbox

_SEQUENCES: dict[tuple[Example, ...], int] = {  # with how often each is sent
    (DISCHARGE,): 25,
    (DIABETES,): 30,
    (MISFILED,): 20,
    (DEPRESSION,): 1,
    (DRAFT,): 12,
    (MISFILED, CANCELLATION): 5,
}
_FAULTS = ((b"|P|2.5.1", b"|T|2.5.1"), (b"UNICODE UTF-8", b"EBCDIC"))  # a test message, and an unknown character set
_FAULT_EVERY = 300
_IDS = re.compile(rb"\b(?:MSG|DOC|MRN|note|patient)-\d+")


def send_forever(site: Site) -> None:
    started, chance = time.monotonic(), random.Random()
    later: list[Message] = []
    for serial in count(1):
        site.check_processes()
        [sequence] = chance.choices(list(_SEQUENCES), list(_SEQUENCES.values()))
        first, *rest = (Message(_renumbered(example, serial)) for example in sequence)
        if serial % _FAULT_EVERY == 5:
            first, rest = Message(_renumbered(DISCHARGE, serial).replace(*_FAULTS[serial // _FAULT_EVERY % 2])), []
        site.inbox.put_many([*later, first])
        later = rest
        empty_outbox(site.redis)  # in place of the engine that would read it
        load = math.sin((time.monotonic() - started) / 170)
        time.sleep(chance.expovariate(2 + 0.8 * load))


def _renumbered(example: Example, serial: int) -> bytes:
    return _IDS.sub(rb"\g<0>-%d" % serial, example.path.read_bytes())
