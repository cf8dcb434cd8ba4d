import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.run import run
from tests.chaos.scenarios import NAMES, run_scenario


def test_no_note_is_lost_doubled_miscounted_or_shown_whatever_breaks(tmp_path, fhir, opensearch):
    verdict = run(tmp_path, fhir, opensearch, notes=900, seed=1, short=True)
    assert verdict.faults == []
    assert len(verdict.recoveries) == len(FAULTS) + 1


@pytest.mark.parametrize("name", NAMES)
def test_a_scenario_ends_with_the_right_chart(tmp_path, fhir, name):
    assert run_scenario(name, tmp_path, fhir, seed=1, short=True) == []
