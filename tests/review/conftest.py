import pytest

from tests.review.support import Ward
from tests.runtime.site import Site, until


@pytest.fixture(scope="module")
def site(fhir_server, tmp_path_factory):
    fhir_server.reset()
    with Site(tmp_path_factory.mktemp("site"), fhir_url=fhir_server.url, fhir_settle_seconds=1) as site:
        site.start_worker(1)
        until(lambda: site.status().workers)
        yield site


@pytest.fixture
def ward(site, fhir_server):
    return Ward(site, fhir_server)
