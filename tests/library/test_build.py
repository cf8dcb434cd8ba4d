import gzip
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.errors import PermanentError
from afternote.library import vocabulary
from afternote.library.records import SITE, PageRecord
from afternote.library.search import Query
from afternote.library.store import open_library
from afternote.settings.library import LibrarySettings

FORK = multiprocessing.get_context("fork")


def titles(settings):
    return {entry.title for entry in open_library(settings).records()}


def editions(settings):
    return [path for path in (settings.home / "library").iterdir() if path.is_dir()]


def test_the_built_in_library_needs_no_build(home):
    library = open_library(LibrarySettings(home=home))
    assert library.built_in
    assert library.is_current()
    assert library.descriptors() == []
    [[hit]] = library.search([Query("Heart failure", 1, names_only=True)])
    assert "heart failure" in next(entry.title.lower() for entry in library.records() if entry.url == hit.url)
    assert not home.exists()


def test_the_switch_comes_after_prepare(settings, build_from, nlm):
    before = open_library(settings)
    seen = []
    built = build_from(nlm, lambda new: seen.append((new.version, new.folder, new.is_current(), before.is_current())))
    after = open_library(settings)
    assert seen == [(after.version, after.folder, False, True)]
    assert (after.is_current(), before.is_current()) == (True, False)
    assert (built.version, built.pages, built.spanish_pages, built.descriptors) == (after.version, 4, 2, 1)


def test_the_version_changes_only_with_the_content(settings, build_from, handouts):
    first = build_from(handouts("Casts")).version
    library = open_library(settings)
    assert build_from(handouts("Casts")).version == first
    assert library.is_current()
    assert build_from(handouts("Slings")).version != first


def test_a_new_vocabulary_reaches_a_library_built_before_it(settings, build_from, nlm, monkeypatch):
    before = build_from(nlm).version
    monkeypatch.setattr(vocabulary, "builtin_records", lambda: [PageRecord(SITE + "acne.html", "Acne")])
    monkeypatch.setattr(vocabulary, "digest", lambda: "upgraded")
    library = open_library(settings)
    assert library.version != before
    assert [hit.url for hit in library.search([Query("acne")])[0]] == [SITE + "acne.html"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("handouts.xlsx", b"PK", "found no health topics.*skipped handouts.xlsx"),
        ("pages.jsonl", b"", "pages.jsonl: it holds no English pages"),
        ("topics.xml", b"", "topics.xml"),
        ("topics.xml", b"<health-topics/>", "topics.xml: it holds no English pages"),
        ("topics.xml", b'<health-topics><health-topic title="A" url="https://example.org/"/>', "topics.xml"),
        ("topics.xml", b'<health-topics><health-topic title="A" url="data:,"/></health-topics>', "http"),
        ("topics.xml", b"<html>Not found</html>", "outermost element is <html>"),
        ("topics.zip", b"<html>", "topics.zip"),
        ("desc2024.gz", gzip.compress(b"<DescriptorRecordSet/>", mtime=0)[:-9], "desc2024.gz"),
    ],
)
def test_a_failed_or_empty_build_leaves_the_old_library(settings, build_from, nlm, tmp_path, name, content, cause):
    version = build_from(nlm).version
    (bad := tmp_path / "bad").mkdir()
    (bad / name).write_bytes(content)
    with pytest.raises(PermanentError, match=cause):
        build_from(bad)
    assert open_library(settings).version == version


def test_a_killed_build_leaves_the_old_library_and_the_next_clears_up(settings, build_from, handouts):
    build_from(handouts("Casts"))
    child = FORK.Process(target=build_from, args=(handouts("Slings"), lambda _: os.kill(os.getpid(), signal.SIGKILL)))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert titles(settings) == {"Casts", "Gout"}
    build_from(handouts("Crutches"))
    assert len(editions(settings)) == 1


def test_a_library_is_pruned_only_when_nothing_uses_it(settings, build_from, handouts):
    build_from(handouts("Casts"))
    old = open_library(settings)
    build_from(handouts("Slings"))
    build_from(handouts("Crutches"))
    assert [hit.url for hit in old.search([Query("cast")])[0]] == ["https://example.org/Casts"]
    assert len(editions(settings)) == 2
    del old
    build_from(handouts("Crutches"))
    assert len(editions(settings)) == 1


def test_builds_at_once_all_count_while_a_reader_goes_on(settings, build_from, handouts, nlm):
    build_from(nlm)
    names = [f"Handout {number}" for number in range(4)]
    folders = [handouts(name, folder=name, name=f"{name}.csv") for name in names]
    builders = [FORK.Process(target=build_from, args=(folder,)) for folder in folders]
    for builder in builders:
        builder.start()
    while any(builder.is_alive() for builder in builders):
        assert open_library(settings).search([Query("quillpox", 1)])[0][0].url == SITE + "quillpox.html"
    assert [builder.exitcode for builder in builders] == [0] * 4
    assert titles(settings) >= {*names, "Quillpox"}


def test_handouts_add_to_the_library_in_use(settings, build_from, handouts, nlm):
    build_from(nlm)
    built = build_from(handouts("Casts"))
    assert built.kept == (str(nlm / "topics.xml"), "MeSH")
    assert titles(settings) >= {"Casts", "Quillpox"}
    assert built.descriptors == 1


def test_a_list_taken_out_of_its_folder_leaves_the_library(settings, build_from, handouts):
    handouts("Casts", name="ortho.csv")
    build_from(folder := handouts("Inhalers", name="lung.csv"))
    (folder / "ortho.csv").unlink()
    assert build_from(folder).dropped == (str(folder / "ortho.csv"),)
    assert titles(settings) == {"Inhalers", "Gout"}


def test_a_list_replaces_one_of_its_name_from_another_folder(settings, build_from, handouts):
    build_from(first := handouts("Casts", folder="2026"))
    assert build_from(handouts("Slings", folder="2027")).dropped == (str(first / "handouts.csv"),)
    assert titles(settings) == {"Slings", "Gout"}


@pytest.mark.parametrize(("content", "cause"), [('{"format": 2}', "it has format 2"), ("", "cannot use the library")])
def test_an_unreadable_library_says_how_to_make_a_new_one(settings, build_from, handouts, content, cause):
    build_from(handouts("Casts"))
    (editions(settings)[0] / "manifest.json").write_text(content)
    with pytest.raises(PermanentError, match=f"{cause}.*--fresh"):
        open_library(settings)
    build_from(handouts("Casts"), fresh=True)
    assert titles(settings) == {"Casts", "Gout"}


def test_a_library_of_format_1_opens(settings):
    shutil.copytree(Path(__file__).with_name("format-1"), settings.home / "library/0123456789abcdef")
    (settings.home / "library/current").write_text("0123456789abcdef")
    library = open_library(settings)
    assert library.search([Query("feather fever", 1)])[0][0].url == SITE + "quillpox.html"
    assert [descriptor.related_terms for descriptor in library.descriptors()] == [("Zorbex",)]


def test_a_copy_of_a_home_opens_and_takes_builds(settings, build_from, handouts, tmp_path):
    build_from(handouts("Casts"))
    copy = LibrarySettings(home=shutil.copytree(settings.home, tmp_path / "copy"))
    assert titles(copy) == {"Casts", "Gout"}
    assert open_library(copy).is_current()
    build_from(handouts("Slings"), settings=copy)
    assert titles(copy) == {"Slings", "Gout"}


def test_the_command_shows_its_progress_and_result(home, nlm):
    (nlm / "notes.docx").touch()
    result = CliRunner().invoke(main, ["library", "build", str(nlm)])
    assert result.exit_code == 0, result.output
    assert "Reading topics.xml" in result.stderr
    assert "Skipped notes.docx" in result.stdout
    assert f"Library {open_library(LibrarySettings(home=home)).version} is in use" in result.stdout


def test_the_full_library_has_every_page_of_the_vocabulary(full_library):
    library = open_library(LibrarySettings(home=full_library))
    # The third-party files hold 8,285 pages, and merging the vocabulary adds none.
    assert len(library.records()) == 8285
    assert len(library.descriptors()) == 23338
