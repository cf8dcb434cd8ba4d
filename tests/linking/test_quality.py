"""The shipped model against labelled notes that it was not fitted on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import convert

from afternote.evaluation.product_study import figures, study_product
from afternote.linking.linker import Linker
from afternote.settings import Settings
from afternote.training.corpus import LabelledNote, read_notes
from corpus.hospitals.hospital import Hospital

CORPUS = Path(__file__).parents[2] / "corpus"


@pytest.fixture(scope="module")
def full(full_library):
    return Linker.open(Settings(home=full_library))


@pytest.fixture(scope="module")
def dev(shared):
    return read_notes([shared / "data/notes/dev.jsonl"])


def test_held_out_pitfalls_are_mostly_avoided(linker):
    notes = read_notes([CORPUS / "pitfalls-held-out.jsonl"])
    assert figures(linker, notes)["clean"] >= 0.9


def test_hospitals_that_gave_no_rule_or_weight_get_the_documented_figures(linker):
    """Within a refit's noise, with the built-in library and only 300 notes counted."""
    hospitals = [Hospital(CORPUS / "hospitals" / name) for name in ("epic-county", "meditech-community")]
    notes = convert([note for one in hospitals for note in one.labelled()], list[LabelledNote])
    unlabelled = convert([note for one in hospitals for note in one.unlabelled(300)], list[LabelledNote])
    table = study_product(linker, notes, (), unlabelled)
    first_day, counted = (dict(zip(table.columns, row, strict=True)) for row in table.rows)
    assert first_day["misleading"] <= 0.012
    assert counted["misleading"] <= 0.005
    assert counted["nDCG"] >= 0.91
    assert max(first_day["held"], counted["held"]) <= 0.2


def test_long_notes_full_of_traps_get_the_documented_figures(full, shared):
    found = figures(full, read_notes([shared / "data/notes/long.jsonl"]))
    assert found["misleading"] <= 0.03
    assert found["nDCG"] >= 0.85


def test_traps_are_avoided(full, shared):
    assert figures(full, read_notes([shared / "data/notes/traps.jsonl"]))["clean"] >= 0.95


@pytest.mark.parametrize("library", ["full", "linker"], ids=["full library", "built-in library"])
def test_links_stay_within_a_refits_noise_of_the_documented_figures(library, request, dev):
    found = figures(request.getfixturevalue(library), dev)
    assert found["nDCG"] >= 0.847
    assert found["precision"] >= 0.85
    assert found["central"] >= 0.83
    assert found["first"] >= 0.88
    assert found["misleading"] <= 0.015


def test_our_figures_are_the_reference_scorers(full, dev, shared, tmp_path):
    run = tmp_path / "run.jsonl"
    lines = ({"file": n.id, "links": [{"url": link.page.url} for link in full.link(n.text).links]} for n in dev)
    run.write_text("\n".join(map(json.dumps, lines)))
    command = [sys.executable, shared / "tools/score.py", shared / "data/notes/dev.jsonl", run]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    ours = {
        name.lower(): round(value, 3)
        for name, value in figures(full, dev).items()
        if name not in ("links a note", "held")
    }
    assert ours == {name: theirs[name] for name in ours}


def test_nlms_signposts_are_not_taken_for_synonyms(full):
    note = full.parser.parse("The joint cavity and the vein were irrigated with water at the hospital.")
    assert [finding.concept.name for finding in note.findings] == []


def test_a_concept_with_no_page_falls_back_to_meshs_broader_one(full):
    [link] = full.link("Assessment: Klatskin tumor, confirmed on biopsy. The Klatskin tumor will be staged.").links[:1]
    assert link.page.title in ("Bile Duct Cancer", "Cholangiocarcinoma")


@pytest.mark.parametrize("strategy", ["per-concept", "two-stage"])
def test_both_search_back_ends_give_the_same_links(full_library, opensearch, dev, strategy):
    embedded, remote = (
        Linker.open(Settings(home=full_library, strategy=strategy, opensearch_url=url))
        for url in (None, opensearch.url)
    )
    ours, theirs = (
        {(n.id, link.page.url) for n in dev for link in one.link(n.text).links} for one in (embedded, remote)
    )
    assert len(ours & theirs) >= 0.95 * len(ours | theirs) > 0
