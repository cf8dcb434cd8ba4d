from tests.runtime.site import until
from tests.server.served import Served
from tests.servers.web import serve


def test_a_server_with_its_own_home_syncs_its_library_and_outlives_a_failed_sync(tmp_path):
    asked = []
    with (
        serve(lambda request: asked.append(request.path) or (404, {}, b"")) as url,
        Served(tmp_path, library_sync_days=7, medlineplus_url=url, mesh_url=url) as site,
    ):
        site.serve()
        until(lambda: site.logged("the library sync failed, so the old library stays in use"))
        assert (asked, site.get("/health/live").status_code) == (["/xml.html"], 200)
