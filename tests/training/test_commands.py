import gzip
import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.errors import PermanentError
from afternote.evaluation.frequency_study import a_prime, graded_attributes
from afternote.evaluation.scoring import average_precision
from afternote.linking.linker import Linker
from afternote.linking.model import FILE_NAME, line_weights
from afternote.settings import Settings
from afternote.training.corpus import LabelledNote, Need, read_notes
from corpus.hospitals.hospital import Hospital

GOUT = Need("gout", 2, ("gout.html", "other.html"), ("gout",))


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_a_site_uses_the_model_that_it_trains_which_holds_no_name(linker, home, notes_file, articles_file, brief):
    named = {
        "id": "x",
        "text": "Zebulon gout, MRN 84417723 Zebulon gout. " * 9,
        "needs": [{"concept": "", "grade": 2, "pages": ["gout.html"], "phrases": ["Zebulon"]}],
    }
    notes_file.write_text(notes_file.read_text() + "\n".join(json.dumps(named | {"id": n}) for n in "abcd"))
    result = run("train", notes_file, "--regime", "weighting", "--wikipedia", articles_file)
    assert "52 labelled notes" in result.stdout
    own = Linker.open(Settings(home=home))
    assert own.versions().model != linker.versions().model
    assert [link.page.title for link in own.link("Assessment: asthma. Denies fever.").links] == ["Asthma"]
    stored = gzip.decompress((home / FILE_NAME).read_bytes())
    assert [word for word in (b"zebulon", b"84417723") if word in stored] == []


def test_a_model_that_release_0_1_0_fitted_still_runs(linker, home):
    home.mkdir()
    shutil.copy(Path(__file__).parents[1] / "linking/stored/model-0.1.0.json.gz", home / FILE_NAME)
    old = Linker.open(Settings(home=home))
    assert old.versions().model != linker.versions().model
    assert [link.page.title for link in old.link("Assessment: asthma. Denies fever.").links] == ["Asthma"]


def test_a_site_with_marked_lines_fits_its_own_line_model(home, notes_file, brief):
    hospital = Hospital(Path(__file__).parents[2] / "corpus/hospitals/va-medical")
    marked = [*islice(hospital.labelled(), 4), *hospital.unlabelled(60)]
    notes_file.write_text(notes_file.read_text() + "\n".join(map(json.dumps, marked)))
    assert "52 labelled notes" in run("train", notes_file).stdout
    own = Linker.open(Settings(home=home))
    found = zip(own.parser.parse(marked[-1]["text"]).lines.kinds, marked[-1]["line_kinds"], strict=True)
    assert own.model.lines != line_weights()
    assert sum(ours == theirs for ours, theirs in found) > len(marked[-1]["line_kinds"]) / 2


def test_training_on_too_little_leaves_the_model_alone(home, notes_file):
    notes_file.write_text(notes_file.read_text().splitlines()[0])
    result = run("train", notes_file)
    assert (result.exit_code, (home / FILE_NAME).exists()) == (1, False)
    assert "training takes 20 notes" in result.stderr


def test_evaluate_writes_every_table_and_plot(notes_file, articles_file, tmp_path, brief):
    run("evaluate", notes_file, "--wikipedia", articles_file, "--out", tmp_path / "out")
    report = (tmp_path / "out/report.md").read_text()
    for row in ("Afternote", "two-stage", "pruning, links spread", "central | TF*IDF", "without crf", "without df"):
        assert f"| {row} |" in report
    plots = {file.stem for file in (tmp_path / "out").glob("*.png")}
    assert plots == {"strategies", "frequency", "regimes-as-in-paper", "regimes", "ablation"}


def test_evaluate_says_what_one_note_is_too_few_for(notes_file, tmp_path):
    notes_file.write_text(notes_file.read_text().splitlines()[0])
    result = run("evaluate", notes_file, "--out", tmp_path / "out")
    assert "| Afternote |" in result.stdout
    assert "Left out the ablation study" in result.stderr


def test_labels_may_stand_apart_from_their_text(tmp_path):
    (tmp_path / "labels").write_text('{"id": "1", "needs": []}')
    (tmp_path / "texts").write_text('\ufeff{"id": "1", "text": "a"}\r\n\r\n{"id": "2", "text": "b"}\r\n')
    notes = read_notes([tmp_path / "labels", tmp_path / "texts"])
    assert [(note.text, note.is_labelled) for note in notes] == [("a", True), ("b", False)]
    with pytest.raises(PermanentError, match="none of the files gives the text of note '1'"):
        read_notes([tmp_path / "labels"])


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "notes").write_text('{"id": "1", "text": "a"}\n{"id": "2", "text": "b", "needs": [{"grade": 3}]}')
    with pytest.raises(PermanentError, match=r"line 2.*grade"):
        read_notes([tmp_path / "notes"])


def test_average_precision_counts_every_relevant_page():
    note = LabelledNote("1", "gout", given_needs=(GOUT,))
    assert average_precision(note, ["x.html", "gout.html"]) == 0.25


def test_a_prime_is_pollack_and_normans():
    sensitivity, specificity = np.array([0.8, 0.5, 1.0, 0.2]), np.array([0.8, 0.5, 1.0, 0.2])
    assert a_prime(sensitivity, specificity) == pytest.approx([0.875, 0.5, 1.0, 0.125])


def test_an_attribute_takes_its_findings_grade_unless_it_disowns_it(linker):
    note = LabelledNote("1", "Severe gout. Father has gout. Asthma.", given_needs=(GOUT,))
    graded = graded_attributes(note, linker.parser)
    assert [graded[name] for name in ("gout", "gout|degree=severe", "gout|experiencer=family", "asthma")] == [
        (2, 2),
        (2, 1),
        (0, 1),
        (0, 1),
    ]
