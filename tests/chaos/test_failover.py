from tests.chaos.failover import run_failover
from tests.chaos.run import SHORT


def test_no_acknowledged_note_is_lost_or_doubled_when_the_primary_dies(tmp_path, fhir):
    faults, _ = run_failover(tmp_path, fhir, 400, **SHORT)
    assert faults == []
