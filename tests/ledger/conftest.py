"""One worker and one FHIR server for each module. Each test has patients and documents of its own."""

import pytest

from tests.runtime.site import Site
from tests.runtime.test_note_life import Case

SOURCES = {
    "default": {"excluded_units": ["PSYCH"], "excluded_classes": ["preadmission"], "ignored_note_types": ["IGNORED"]},
    "daily": {"links_per": "note"},
}


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    settings = {"fhir_url": server.url, "fhir_drafts": True, "registration_wait_seconds": 1, "sources": SOURCES}
    with Site(tmp_path_factory.mktemp("ledger"), **settings) as site:
        site.start_worker(1)
        yield site


@pytest.fixture
def case(server):
    return Case(server)
