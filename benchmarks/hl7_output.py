"""From the inbox through a real worker to an HL7 receiver that answers at once."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.pipeline import drain_rate
from benchmarks.workload import as_hl7
from tests.servers.hl7 import Hl7Server

_FORMS = {"a PDF": ("application/pdf", 1000, 50), "text": ("text/plain", 4000, 300)}


class _PromptServer(Hl7Server):
    """It reads only the header, since the receiver shares the two cores."""

    def _reply(self, block, writer):
        control_id = block.split(b"|", 10)[9]
        self.received.append(control_id)
        writer.writeblock(b"MSH|^~\\&|||||||ACK|1|P|2.5.1\rMSA|AA|" + control_id + b"\r")
        return True


def hl7_receiver(bench: Bench) -> Iterator[Figure]:
    for name, (form, count, at_least) in _FORMS.items():
        with (
            _PromptServer() as server,
            bench.working_site(hl7_destination=server.address, hl7_handout_type=form) as site,
        ):
            rate = drain_rate(site, bench.workload.messages(as_hl7, range(bench.scaled(count))))
            assert len(set(server.received)) == site.status().totals.delivered
        yield Figure(f"Inbox to an HL7 receiver that answers at once, with {name}", rate, " notes/s", at_least)
