import json
import logging
import multiprocessing
import ssl
import subprocess
import threading
import uuid

import httpx
import pytest
from pydantic import ValidationError

from afternote.errors import TransientError
from afternote.library.opensearch import check_connection
from afternote.library.records import SITE
from afternote.library.search import Query, terms
from afternote.library.store import open_library
from afternote.programs import free_port
from afternote.settings.library import LibrarySettings
from tests.servers.web import serve

QUILLPOX = SITE + "quillpox.html"


def on(url, settings, **more):
    prefix = f"test-{uuid.uuid4().hex}"
    return LibrarySettings(home=settings.home, opensearch_url=url, opensearch_index_prefix=prefix, **more)


def urls(library, *query):
    return [hit.url for hit in library.search([Query(*query)])[0]]


def indexes(settings):
    return sorted(httpx.get(f"{settings.opensearch_url}{settings.opensearch_index_prefix}*").json())


@pytest.fixture(params=["embedded", "opensearch"])
def library(request, settings, build_from, nlm, handouts):
    build_from(nlm)
    build_from(handouts("The", "Quillpox and quillpox", *(f"Sling {number}" for number in range(10, 50))))
    if request.param == "opensearch":
        settings = on(request.getfixturevalue("opensearch").url, settings)
    return open_library(settings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ménière's Disease", ["menier", "diseas"]),
        ("Me\u0301nie\u0300re", ["menier"]),
        ("Fractures of the HIP", ["fractur", "hip"]),
        ("A guide to a Hepatitis A vaccine", ["guid", "hepat", "a", "vaccin"]),
        ("gout\ud800\0flare", ["gout", "flare"]),
    ],
)
def test_terms_are_folded_and_stemmed(text, expected):
    assert terms(text) == expected


def test_each_query_gets_its_own_hits_best_first(library):
    queries = [
        Query("quillpox", 1),
        Query(""),
        Query("podagra"),
        Query("gout", 0),
        Query("fever, feathers"),
        Query("zzz"),
    ]
    found = [[hit.url for hit in hits] for hits in library.search(queries)]
    assert found == [[QUILLPOX], [], [SITE + "gout.html"], [], [QUILLPOX], []]
    assert library.search([]) == []
    assert urls(library, "snorfling") == [SITE + "snorfling.html", QUILLPOX]
    assert urls(library, "snorfling", 10, True) == [SITE + "snorfling.html"]
    assert urls(library, "fiebre") == []


def test_ties_come_in_order_of_url(library):
    assert urls(library, "slings", 3) == [f"https://example.org/Sling-{number}" for number in (10, 11, 12)]
    assert len(urls(library, "slings", 50_000)) == 40


def test_text_is_never_query_syntax(library):
    for text in ("-gout", "NOT gout", 'url:"gout', "gout^0 (*", '"}}\n{"gout":', "/gout/~ _ \\"):
        assert urls(library, text) == [SITE + "gout.html"]
    assert urls(library, "*") == urls(library, "gou*") == []


def test_a_query_may_be_a_very_long_note(library):
    assert urls(library, " ".join(f"word{number}" for number in range(5000)) + " gout gout", 1000) == [
        SITE + "gout.html"
    ]


@pytest.mark.parametrize("searched_before_fork", [True, False])
def test_forked_workers_search_at_once(library, searched_before_fork):
    """Where nothing searched before, they also race to make OpenSearch's index."""
    if searched_before_fork:
        urls(library, "gout")

    def work(number):
        for _ in range(10):
            assert urls(library, f"sling {number}", 1) == [f"https://example.org/Sling-{number}"]
            assert len(urls(library, "sling", 100)) == 40

    workers = [multiprocessing.get_context("fork").Process(target=work, args=(number,)) for number in range(10, 14)]
    for worker in workers:
        worker.start()
    work(20)
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 4


def test_the_back_ends_agree(full_library, opensearch, shared):
    settings = LibrarySettings(home=full_library)
    embedded, served = open_library(settings), open_library(on(opensearch.url, settings))
    served.ensure_index()
    with (shared / "data/notes/train.jsonl").open() as notes:
        queries = [Query(json.loads(line)["text"], 20) for line in list(notes)[::30]]
    queries += [Query(one.name, 10, only) for one in embedded.descriptors()[::100] for only in (True, False)]
    pairs = list(zip(embedded.search(queries), served.search(queries), strict=True))
    same = [(ours, theirs) for ours, theirs in pairs if [hit.url for hit in ours] == [hit.url for hit in theirs]]
    assert sum(bool(ours) for ours, _ in same) > 200
    assert len(same) >= 0.99 * len(pairs)
    for ours, theirs in same:
        assert [hit.score for hit in ours] == pytest.approx([hit.score for hit in theirs], abs=0.001)


def test_builds_make_and_drop_indexes_and_a_lost_one_comes_back(settings, build_from, handouts, opensearch):
    settings = on(opensearch.url, settings)
    build_from(handouts("Casts"), settings=settings)
    version = build_from(handouts("Slings"), settings=settings).version
    name = f"{settings.opensearch_index_prefix}-{version}"
    assert indexes(settings) == [name]
    library = open_library(settings)
    assert urls(library, "sling") == ["https://example.org/Slings"]
    httpx.delete(f"{opensearch.url}/{name}").raise_for_status()
    assert urls(library, "sling") == ["https://example.org/Slings"]


def relay(request, opensearch):
    headers = {"Content-Type": "application/json"}
    reply = httpx.request(request.command, opensearch.url + request.path, content=request.body, headers=headers)
    return reply.status_code, headers, reply.content


def test_a_half_made_index_is_finished_before_it_is_searched(settings, opensearch):
    def refuse_pages(request):
        return (503, {}, b"") if "_bulk" in request.path else relay(request, opensearch)

    with serve(refuse_pages) as url, pytest.raises(TransientError, match="503"):
        urls(open_library(settings := on(url, settings)), "gout")
    direct = settings.model_copy(update={"opensearch_url": opensearch.url})
    assert urls(open_library(direct), "gout") == [SITE + "gout.html"]


@pytest.mark.parametrize("forbidden", ["/_bulk", "/_msearch", "/_alias/", "/_refresh"])
def test_the_check_notices_a_missing_right_and_leaves_no_index(settings, opensearch, forbidden):
    def guard(request):
        return (403, {}, b"") if forbidden in request.path else relay(request, opensearch)

    with serve(guard) as url, pytest.raises(TransientError, match="cluster_composite_ops"):
        check_connection(settings := on(url, settings))
    assert indexes(settings.model_copy(update={"opensearch_url": opensearch.url + "/"})) == []


def test_an_outage_is_transient_and_fails_a_build_harmlessly(settings, build_from, nlm):
    settings = on(f"http://127.0.0.1:{free_port()}", settings)
    for action in (
        lambda: urls(open_library(settings), "gout"),
        lambda: check_connection(settings),
        lambda: build_from(nlm, settings=settings),
    ):
        with pytest.raises(TransientError, match="OpenSearch does not answer"):
            action()
    assert open_library(settings).built_in


def test_a_search_gives_up_on_a_server_that_hangs(settings):
    release = threading.Event()
    with serve(lambda _: release.wait(30) and (200, {}, b"")) as url:
        with pytest.raises(TransientError, match="did not answer in time"):
            urls(open_library(on(url, settings, opensearch_timeout=0.1)), "gout")
        release.set()


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"type": "parse_exception", "root_cause": [{"reason": "syphili"}]}}),
        (200, {"responses": [{"status": 500, "error": {"type": "search_exception", "reason": "syphili"}}]}),
        (200, {"responses": [{"timed_out": True, "hits": {"hits": []}}]}),
        (200, {"responses": []}),
        (200, "syphili"),
        (403, "syphili"),
    ],
)
def test_a_bad_answer_is_transient_and_the_query_is_not_repeated(settings, caplog, status, body):
    caplog.set_level(logging.DEBUG)
    answer = (status, {"Content-Type": "application/json"}, json.dumps(body).encode())
    with serve(lambda _: answer) as url, pytest.raises(TransientError) as raised:
        urls(open_library(on(url, settings)), "syphilis")
    assert "syphili" not in str(raised.value) + caplog.text


def test_tls_and_a_login_work_by_settings(settings, opensearch, tmp_path):
    """conda-forge's OpenSearch has no security plugin, so a proxy in front of it does both."""
    certificate, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [opensearch.openssl, *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    def guard(request):
        allowed = request.headers["Authorization"] == "Basic bGlua3M6b3Blbjpub3c="  # links:open:now
        return relay(request, opensearch) if allowed else (401, {}, b"")

    with serve(guard, tls) as url:
        login = {"opensearch_username": "links", "opensearch_password": "open:now"}
        right = on(url, settings, opensearch_ca_file=certificate, **login)
        assert urls(open_library(right), "gout") == [SITE + "gout.html"]
        assert check_connection(right).startswith("OpenSearch 3.")
        with pytest.raises(TransientError, match="opensearch_ca_file"):
            check_connection(on(url, settings, **login))
        with pytest.raises(TransientError, match="refused the login"):
            check_connection(on(url, settings, opensearch_ca_file=certificate))


@pytest.mark.parametrize(
    "values",
    [
        {"opensearch_url": "localhost:9200"},
        {"opensearch_url": "https://admin:secret@localhost:9200"},
        {"opensearch_username": "admin"},
        {"opensearch_index_prefix": "*"},
    ],
)
def test_bad_settings_are_refused(values):
    with pytest.raises(ValidationError):
        LibrarySettings(**values)
