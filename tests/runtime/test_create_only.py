from afternote.store.removals import clear_removals, list_removals
from tests.messages import mdm
from tests.runtime.site import ASTHMA, Site


def test_a_lost_answer_makes_no_duplicate_and_a_withdrawal_is_left_to_a_person(tmp_path, fhir):
    fhir.add_patient()
    fhir.configure(writes="create-only")
    fhir.lose_response()
    with Site(tmp_path, fhir_url=fhir.url, fhir_resource="DocumentReference", fhir_writes="create-only") as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA), mdm(ASTHMA), mdm(None, event="T11", time="20260302120000"))
        [handout], [removal] = fhir.all("DocumentReference"), list_removals(site.redis)
        assert (removal.resource, removal.document) == (f"DocumentReference/{handout['id']}", "D1")
        assert site.status().remove_by_hand == 1
        assert (clear_removals(site.redis, [removal.resource, "other"]), list_removals(site.redis)) == ([removal], [])
