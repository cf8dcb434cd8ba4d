import json

from tests.messages import document_reference, mdm
from tests.runtime.site import Site
from tests.servers.fhir import patient


def test_labelled_notes_reach_the_server_valid_and_sending_them_again_changes_nothing(
    tmp_path, shared, full_library, opensearch, fhir
):
    texts = [json.loads(line)["text"] for line in (shared / "data/notes/train.jsonl").read_text("utf-8").splitlines()]
    fhir.put_all([patient(f"p{n}", f"M{n}") for n in range(len(texts))])
    as_hl7 = (mdm(text, document=f"D{n}", patient=f"M{n}") for n, text in enumerate(texts) if n % 2)
    as_fhir = (
        document_reference(text, id=f"D{n}", patient=f"Patient/p{n}") for n, text in enumerate(texts) if not n % 2
    )
    files = [tmp_path / "notes.hl7", tmp_path / "notes.ndjson"]
    files[0].write_bytes(b"".join(as_hl7))
    files[1].write_bytes(b"\n".join(as_fhir))

    with Site(tmp_path, home=full_library, opensearch_url=opensearch.url, fhir_url=fhir.url) as site:
        site.start_worker()
        assert site.run("submit", "--source", "fhir", *files).stdout == f"Submitted {len(texts)} messages.\n"
        site.settle(180)
        requests, provenances, counts, status = fhir.all(), fhir.all("Provenance"), site.counts(), site.status()
        assert (status.failed, status.documents_counted) == (0, len(texts))
        assert status.totals.delivered == len({each["subject"]["reference"] for each in requests}) > 0.85 * len(texts)
        targets = sorted(each["target"][0]["reference"] for each in provenances)
        assert targets == sorted(f"CommunicationRequest/{each['id']}" for each in requests)
        assert "full-" in json.dumps(provenances[0])
        fhir.validate(*requests, *provenances)

        fhir.requests()
        site.run("submit", "--source", "fhir", *files)
        site.settle(180)
        assert site.status().totals.messages == 2 * len(texts)
        assert (fhir.all(), fhir.all("Provenance"), site.counts(), fhir.requests()) == (
            requests,
            provenances,
            counts,
            [],
        )
