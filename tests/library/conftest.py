import shutil
from pathlib import Path

import pytest

from afternote.library import build, vocabulary
from afternote.library.records import SITE, PageRecord
from afternote.settings.library import LibrarySettings


@pytest.fixture
def small_vocabulary(monkeypatch, tmp_path):
    """One built-in page in place of thousands, which keeps each build to a few milliseconds."""
    monkeypatch.setattr(
        vocabulary, "builtin_records", lambda: [PageRecord(SITE + "gout.html", "Gout", synonyms=("podagra",))]
    )
    monkeypatch.setattr(vocabulary, "digest", lambda: "small")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def settings(home, small_vocabulary):
    return LibrarySettings(home=home)


@pytest.fixture
def nlm(tmp_path):
    """Files in NLM's formats, about made-up diseases."""
    return shutil.copytree(Path(__file__).with_name("nlm"), tmp_path / "nlm")


@pytest.fixture
def handouts(tmp_path):
    """Writes a list with a page for each title, and returns its folder."""

    def write(*titles, folder="handouts", name="handouts.csv"):
        (tmp_path / folder).mkdir(exist_ok=True)
        rows = "".join(f"https://example.org/{title.replace(' ', '-')},{title}\n" for title in titles)
        (tmp_path / folder / name).write_text("url,title\n" + rows)
        return tmp_path / folder

    return write


@pytest.fixture
def build_from(settings):
    def run(folder, prepare=lambda library: None, settings=settings, **options):
        return build.build(settings, folder, prepare, **options)

    return run
