"""Whole outputs, pinned so that no change alters one by accident.

After a change that is meant to alter one, run `python -m tests.golden.test_golden NAME` and read the difference.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from afternote.linking.candidates import gather
from afternote.linking.features.extractor import FEATURES, FeatureExtractor
from afternote.linking.linker import Linker
from afternote.linking.model import FILE_NAME
from afternote.linking.pages import PageFinder
from afternote.salience.frequencies import Frequencies
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.ledger.packing import unpack_record
from tests.messages import document_reference, mdm
from tests.runtime.site import ASTHMA, GOUT, ROOT, Site

HERE = Path(__file__).parent
MIXED = "Assessment: Asthma, poorly controlled. HIV infection, newly diagnosed."
LATER = "20260302120000"
LIVES = (
    mdm(ASTHMA, document="edited", visit="V1"),
    mdm(GOUT, event="T08", document="edited", visit="V1", time=LATER),
    mdm(MIXED, document="cancelled", patient="2"),
    mdm(None, event="T11", document="cancelled", patient="2", time=LATER),
    mdm(ASTHMA, document="moved", patient="3"),
    mdm(ASTHMA, event="T08", document="moved", patient="4", time=LATER),
    mdm(GOUT, document="parent", patient="5"),
    mdm(ASTHMA, event="T10", document="child", parent="parent", patient="5", time=LATER),
    document_reference(MIXED),
)


def _texts(count):
    lines = (line for name in ("hospital", "office") for line in _lines(ROOT / f"corpus/{name}.jsonl")[:count])
    return {note["id"]: note["text"] for note in map(json.loads, lines)}


def _lines(file):
    return file.read_text("utf-8").splitlines()


def _live_through(folder, **settings):
    """With a stored model, so that no refit changes the order of the links."""
    (folder / "home").mkdir(parents=True)
    shutil.copy(ROOT / "tests/linking/stored/model-0.1.0.json.gz", folder / "home" / FILE_NAME)
    with Site(folder, fhir_drafts=True, **settings) as site:
        site.start_worker(1)
        site.send(*LIVES)
        records = {key: site.redis.get(key) for key in site.redis.keys(keys.RECORD + "*")}
        return site.bundles(), {key.decode(): unpack_record(packed) for key, packed in sorted(records.items())}


def bundles(folder):
    """A Provenance's time and versions are left out, since they change with every run and release."""
    kinds = ("CommunicationRequest", "DocumentReference")
    found = [bundle for kind in kinds for bundle in _live_through(folder / kind, fhir_resource=kind)[0]]
    for resource in (entry["resource"] for bundle in found for entry in bundle["entry"]):
        if resource["resourceType"] == "Provenance":
            del resource["recorded"], resource["agent"][0]["who"], resource["entity"][1:]
    return found


def digests(folder):
    """What stored data is found and compared by. If one changes, a note that is sent again looks new."""
    return [
        {
            "key": key,
            "fingerprint": record.summary and record.summary.fingerprint,
            "patient": record.summary and record.summary.patient,
            "indexes": record.patients,
            "pages": record.pages,
            "state": record.written.digest,
            "resources": [(one.key, one.named, one.digest, one.marks, one.pages) for one in record.written.records],
        }
        for key, record in _live_through(folder)[1].items()
    ]


def links(folder):
    linker = Linker.open(Settings(home=folder))
    return [
        [name, *((link.page.url, link.why, round(link.score, 2)) for link in linker.link(text).links)]
        for name, text in _texts(20).items()
    ]


def features(folder):
    linker, rows = Linker.open(Settings(home=folder)), []
    evidence = linker.model.evidence
    for text in _texts(2).values():
        note = linker.parser.parse(text)
        eligible = PageFinder(linker.library, linker.lexicon).eligible(gather(note), note)
        matrix = FeatureExtractor(evidence).describe([note], [eligible], [Frequencies(evidence.frequencies)])
        for candidate, row in zip(eligible, matrix.tolist(), strict=True):
            named = {name: round(value, 2) for name, value in sorted(zip(FEATURES, row, strict=True)) if value}
            rows.append([candidate.concept.name, named])
    return rows


OUTPUTS = {output.__name__: output for output in (bundles, digests, links, features)}


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_is_as_it_was_pinned(name, tmp_path):
    pinned = list(map(json.loads, _lines(HERE / f"{name}.jsonl")))
    assert json.loads(json.dumps(OUTPUTS[name](tmp_path))) == pinned


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            (HERE / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in OUTPUTS[name](Path(folder))))
