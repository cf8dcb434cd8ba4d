"""A block holds for links that were made or chosen before it. The library is rebuilt, so this has its own worker."""

from afternote.library.build import build
from afternote.linking.linker import prepare
from afternote.policy.review import Verdict
from afternote.store import keys
from tests.delivery.support import ANEMIA
from tests.review.support import HIV
from tests.runtime.site import until
from tests.servers.fhir import patient


def test_a_later_block_stops_a_remembered_swap_and_a_queued_delivery(ward, tmp_path):
    ward.send(HIV)
    ward.reviewer.decide(ward.waiting()[0].id, Verdict.SWAPPED, instead=ANEMIA)
    ward.site.settle()
    assert ward.chart() == ["anemia"]
    unregistered = ward.b + "x"
    ward.site.put(ward.message("Assessment: Asthma, poorly controlled. Acute gout.", "2", patient=unregistered))
    until(lambda: ward.site.redis.keys(keys.CONTENTS + "*")[1:])

    (tmp_path / "blocked.csv").write_text(f"url,concept\n{ANEMIA.page.url},\n,gout\n")
    build(ward.site.settings, tmp_path, prepare)
    ward.server.put_all([patient(unregistered, unregistered)])
    assert until(lambda: ward.chart(unregistered)) == ["asthma"]
    ward.send(HIV + " Migraine, worsening.", event="T08")
    assert (ward.chart(), ward.waiting()) == (["migraine"], [])
