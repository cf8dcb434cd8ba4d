import gzip
import io
import zipfile
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.errors import AfternoteError
from afternote.library import sync
from afternote.library.records import SITE, PageRecord
from afternote.library.sources import indexes
from afternote.library.store import open_library
from afternote.settings.library import LibrarySettings
from tests.servers.web import serve

TOPICS = "/xml/mplus_topics_compressed_2026-03-10.zip"
MESH = f"/mesh/desc{datetime.now(UTC).year - 1}.gz"
DRUGS = """<ul><li><a href="../about.html">About</a></li></ul><ul id="index">
<li><a href="./meds/a900002.html">Zorbamycin</a></li>
<li><span>Zorbex<sup>®</sup> (zorbamycin) see</span> <a href="./meds/a900002.html">Zorbamycin</a></li>
<li><span>ZBM see </span><a href="./meds/a900002.html">Zorbamycin</a></li>
<li><span>Zorbaplus® (as a combination product containing Quillin, Zorbamycin) see</span>
    <a href="./meds/a900002.html">Zorbamycin</a></li>
<li><a href="https://example.org/">Elsewhere</a></li></ul>"""


class Site:
    """NLM's files. An answer in `first` is given once, before the file's own."""

    def __init__(self, nlm):
        with zipfile.ZipFile(topics := io.BytesIO(), "w") as archive:
            archive.write(nlm / "topics.xml", "mplus_topics_2026-03-10.xml")
        self.files = {f"/{path}": b'<ul id="index"></ul>' for path in indexes.PATHS} | {
            "/xml.html": b'<a href="xml/mplus_topics_compressed_2026-03-07.zip">Older</a>'
            + f'<a href="https://medlineplus.gov{TOPICS}">Newest</a>'.encode(),
            TOPICS: topics.getvalue(),
            MESH: gzip.compress((nlm / "mesh.xml").read_bytes()),
            "/druginfo/drug_Za.html": DRUGS.encode(),
            "/ency/encyclopedia_Q.htm": b'<ul id="index"><li><a href="article/900001.htm">Quill test </a></li></ul>',
        }
        self.first = {}

    def __call__(self, request):
        assert request.headers["User-Agent"].startswith("Afternote/")
        body = self.files.get(request.path)
        return self.first.pop(request.path, (404, {}, b"") if body is None else (200, {}, body))


@pytest.fixture
def site(nlm, home, monkeypatch):
    monkeypatch.setattr(sync, "PAUSE_SECONDS", 0)
    site = Site(nlm)
    with serve(site) as url:
        monkeypatch.setenv("AFTERNOTE_MEDLINEPLUS_URL", url)
        monkeypatch.setenv("AFTERNOTE_MESH_URL", url + "/mesh")
        site.settings = LibrarySettings(home=home, medlineplus_url=url, mesh_url=url + "/mesh")
        yield site


def run(site, **options):
    return sync.sync(site.settings, lambda library: None, **options)


def test_sync_builds_from_the_newest_files_and_the_indexes(site, settings):
    built = run(site)
    swab, drug = (entry for entry in reversed(open_library(settings).records()) if "90000" in entry.url)
    assert drug == PageRecord(SITE + "druginfo/meds/a900002.html", "Zorbamycin", synonyms=("Zorbex", "ZBM"))
    assert (swab.title, swab.synonyms, swab.spanish.title) == ("Quill test", ("Quillpox swab",), "Hisopado del cañón")
    assert (built.pages, built.descriptors) == (5, 1)
    assert run(site).version == built.version


def test_handouts_survive_a_sync_and_nlm_pages_are_replaced(site, settings, build_from, handouts):
    run(site)
    build_from(folder := handouts("Casts"))
    (folder / "handouts.csv").unlink()
    site.files["/druginfo/drug_Za.html"] = b'<ul id="index"><li><a href="meds/a900003.html">Zestamine</a></li></ul>'
    assert run(site).kept == (str(folder / "handouts.csv"),)
    titles = {entry.title for entry in open_library(settings).records()}
    assert titles & {"Casts", "Zestamine", "Zorbamycin"} == {"Casts", "Zestamine"}
    run(site, fresh=True)
    assert "Casts" not in {entry.title for entry in open_library(settings).records()}


def test_a_passing_fault_is_tried_again(site, settings):
    site.first = {
        "/xml.html": (429, {"Retry-After": "0"}, b""),
        TOPICS: (200, {"Content-Length": 100_000}, b"PK cut short"),
        MESH: (200, {"Content-Encoding": "gzip"}, site.files[MESH]),
        "/druginfo/drug_Za.html": (503, {}, b""),
    }
    built = run(site)
    assert (built.pages, built.descriptors, site.first) == (5, 1, {})


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/xml.html", b"<p>Moved</p>", "links to no mplus_topics_compressed"),
        (TOPICS, None, "answered 404"),
        (TOPICS, b"<p>Sign in to the proxy</p>", "not a zip file"),
        (MESH, None, "check mesh_url"),
        ("/druginfo/drug_Ba.html", None, "answered 404"),
        ("/druginfo/drug_Ba.html", b"<p>New look</p>", "changed its layout"),
        ("/druginfo/drug_Za.html", b'<ul id="index"></ul>', "list no pages"),
    ],
)
def test_a_failed_sync_leaves_the_old_library(site, settings, build_from, handouts, path, body, cause):
    version = build_from(handouts("Casts")).version
    site.files[path] = body
    with pytest.raises(AfternoteError, match=cause):
        run(site)
    assert open_library(settings).version == version


@pytest.mark.parametrize("page", [b"<!DOCTYPE html><p>Not found", gzip.compress(b"<html><p>Not found</html>"), b""])
def test_a_mesh_year_that_answers_with_a_web_page_is_passed_over(site, page):
    site.files[f"/mesh/desc{datetime.now(UTC).year}.gz"] = page
    assert run(site).descriptors == 1


def test_the_command_shows_its_downloads(site):
    result = CliRunner().invoke(main, ["library", "sync"])
    assert result.exit_code == 0, result.output
    assert "Downloading mplus_topics_compressed_2026-03-10.zip" in result.stderr
    assert f"Library {open_library(site.settings).version} is in use" in result.stdout
