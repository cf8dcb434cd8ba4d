import pytest

from tests.review.support import Ward
from tests.runtime.site import until
from tests.server.served import PASSWORD, Served


@pytest.fixture(scope="module")
def site(fhir_server, tmp_path_factory):
    fhir_server.reset()
    reviewers = {"ana": {"password": PASSWORD, "signer_ids": ["4021"]}, "ben": {"password": PASSWORD}}
    settings = {"fhir_url": fhir_server.url, "fhir_settle_seconds": 1, "review_undo_seconds": 1, "reviewers": reviewers}
    with Served(tmp_path_factory.mktemp("site"), **settings) as site:
        site.start_worker(1)
        until(lambda: site.status().workers)
        yield site


@pytest.fixture
def ward(site, fhir_server):
    return Ward(site, fhir_server)
