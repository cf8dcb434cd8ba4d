import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.library.dead_links import check_pages
from afternote.library.progress import silent
from afternote.library.records import SITE
from afternote.linking.linker import Linker
from afternote.settings import Settings
from tests.servers.web import serve

ANSWERS = {
    "/robots.txt": (200, {}, b"User-agent: *\nDisallow: /private"),
    "/missing": (404, {}, b""),
    "/removed": (410, {}, b""),
    "/moved": (301, {"Location": "/new"}, b""),
    "/to-home": (301, {"Location": "/"}, b""),
    "/login": (302, {"Location": "/"}, b""),
    "/to-error": (302, {"Location": "/errors/404.html"}, b""),
    "/to-sheet-404": (301, {"Location": "/sheets/404"}, b""),
    "/forbidden": (403, {}, b""),
    "/busy": (503, {}, b""),
}


@pytest.fixture
def host():
    answers, asked = dict(ANSWERS), []

    def answer(request):
        asked.append(request.path)
        return answers.get(request.path, (200, {}, b"A page"))

    with serve(answer) as url:
        yield url, answers, asked


def states(url, paths):
    return [outcome.state for outcome in check_pages([url + path for path in paths], url + "/", 0, silent)]


def test_a_page_has_gone_only_on_its_servers_plain_word(host):
    url, _, asked = host
    expected = {"/a": "live", "/login": "live", "/moved": "moved", "/to-sheet-404": "moved"}
    expected |= dict.fromkeys(("/missing", "/removed", "/to-home", "/to-error"), "gone")
    expected |= dict.fromkeys(("/forbidden", "/busy", "/private"), "unknown")
    assert states(url, expected) == list(expected.values())
    assert "/private" not in asked


def test_a_failing_host_is_left_alone(host):
    url, answers, asked = host
    paths = [f"/{number}" for number in range(20)]
    answers |= dict.fromkeys(paths, ANSWERS["/busy"])
    assert set(states(url, paths)) == {"unknown"}
    assert len(set(asked) & set(paths)) == 5


def test_a_host_that_has_lost_every_page_is_not_believed(host):
    url, answers, _ = host
    paths = [f"/{number}" for number in range(20)]
    answers |= dict.fromkeys(paths, ANSWERS["/missing"])
    assert set(states(url, paths)) == {"unknown"}


def test_a_gone_page_is_not_sent_until_it_is_back(host, settings, build_from, tmp_path, monkeypatch):
    url, answers, _ = host
    monkeypatch.setenv("AFTERNOTE_MEDLINEPLUS_URL", url)
    (folder := tmp_path / "pages").mkdir()
    (folder / "ours.csv").write_text(f"url,title\n{url}/missing,Gout\n{url}/moved,Asthma\n")
    build_from(folder)

    def check():
        result = CliRunner().invoke(main, ["library", "check", "--pause", "0"])
        assert result.exit_code == 0, result.output
        return result.stdout

    def sent():
        return Linker.open(Settings(home=settings.home)).link("60M. Assessment: gout.").links[0].page.url

    report = check()
    assert f"Gone {url}/missing" in report
    assert f"Moved {url}/moved: {url}/new" in report
    build_from(folder)
    assert sent() == SITE + "gout.html"
    del answers["/missing"]
    check()
    assert sent() == f"{url}/missing"
