from tests.chaos.faults import FAULTS
from tests.chaos.hl7_output import run_hl7
from tests.chaos.run import run


def test_no_note_is_lost_doubled_miscounted_or_shown_whatever_breaks(tmp_path, fhir, opensearch):
    verdict = run(tmp_path, fhir, opensearch, notes=900, seed=1, short=True)
    assert verdict.faults == []
    assert len(verdict.recoveries) == len(FAULTS) + 1


def test_an_hl7_receiver_ends_with_the_right_chart_whatever_breaks(tmp_path):
    assert run_hl7(tmp_path / "hl7", documents=100, seed=1) == []
