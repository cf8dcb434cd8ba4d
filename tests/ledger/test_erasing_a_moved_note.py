from afternote.store.erasure import erase
from tests.messages import mdm
from tests.runtime.site import ASTHMA, GOUT, Site, charts, until


def test_erasing_its_new_patient_leaves_the_first_patients_other_pages_on_record(tmp_path, fhir):
    fhir.add_patient("first", "first")
    with Site(tmp_path, fhir_url=fhir.url) as site:
        site.start_worker(1)
        site.send(mdm(ASTHMA, document="stays", patient="first"), mdm(GOUT, document="moves", patient="first"))
        fhir.fail(503, on="CommunicationRequest", times=None)
        site.put(mdm(GOUT, event="T08", document="moves", patient="second", time="20260302120000"))
        until(lambda: site.status().obstacles)
        assert erase(site.redis, site.settings, "second").documents == 1
        fhir.heal()
        site.send(mdm(ASTHMA, document="again", patient="first"))
    assert charts(fhir)["first"].count(("active", ["asthma"])) == 1
