"""A ward's notes, its waiting links and its charts."""

import itertools
import re

from afternote.operations.reviewing import Reviewer
from afternote.store.reviews.queue import all_waiting
from tests.messages import mdm
from tests.runtime.site import charts
from tests.servers.fhir import patient

HIV = "Assessment: HIV infection, newly diagnosed."

_numbers = itertools.count(810_000)


class Ward:
    """Two patients, `a` and `b`, whom no other test has. Each message is dated later than the last."""

    def __init__(self, site, server):
        self.site, self.server = site, server
        number = next(_numbers)
        self.a, self.b = f"{number}a", f"{number}b"
        server.put_all([patient(each, each) for each in (self.a, self.b)])
        self.reviewer = Reviewer(site.redis, site.settings, "dr-test")
        self._minutes = itertools.count()

    def message(self, text, document="1", parent="", signer="", **fields):
        fields = {"patient": self.a, "time": f"2026030112{next(self._minutes):02}00"} | fields
        message = mdm(text, document=f"{self.a}-{document}", parent=parent and f"{self.a}-{parent}", **fields)
        return re.sub(rb"(\rTXA(?:\|[^|]*){8}\|)", rb"\g<1>" + signer.encode(), message)

    def send(self, text, **fields):
        self.site.send(self.message(text, **fields))

    def waiting(self, who=None):
        links = all_waiting(self.site.redis, self.site.settings)
        return [link for link in links if link.question.latest.patient.value == (who or self.a)]

    def titles(self, who=None):
        return [link.question.page.title for link in self.waiting(who)]

    def decide(self, verdict):
        [link] = self.waiting()
        self.reviewer.decide(link.id, verdict)
        self.site.settle()

    def chart(self, who=None):
        resources = charts(self.server)[who or self.a]
        assert all(status == "active" for status, _ in resources)
        return sorted(topic for _, topics in resources for topic in topics)


def all_stored(redis):
    """Every key's name and contents."""
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": redis.xrange,
    }
    return repr([(key, readers.get(redis.type(key), str)(key)) for key in redis.scan_iter()]).encode()
