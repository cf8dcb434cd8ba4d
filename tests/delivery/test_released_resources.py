"""What release 0.1.0 wrote for a note on asthma, with its ledger's record, still follows that note."""

import json
from base64 import b64decode
from pathlib import Path

import pytest

from tests.delivery.support import ASTHMA, DOCUMENT, GOUT, Courier, handout

CASES = list(map(json.loads, Path(__file__).with_name("written-by-0.1.0.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case["settings"].values()))
def test_it_is_not_filed_again_and_is_changed_and_withdrawn(ward, case):
    def standing():
        found = [one for one in ward.all(kind) if one["status"] in ("active", "current")]
        return [handout(one) if "content" in one else str(one["payload"]) for one in found]

    kind, courier = case["settings"]["fhir_resource"], Courier(ward, **case["settings"])
    ward.put_all(case["resources"])
    courier.ledger[DOCUMENT] = b64decode(case["ledger"])
    courier.send(ASTHMA)
    assert (len(ward.all(kind)), len(ward.all("Provenance"))) == (1, 1)
    courier.send(GOUT)
    assert [("gout.html" in text, "asthma.html" in text) for text in standing()] == [(True, False)]
    courier.withdraw()
    assert (standing(), courier.by_hand) == ([], [])
