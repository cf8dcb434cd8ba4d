import gzip
import zipfile

import pytest

from afternote.errors import PermanentError
from afternote.library.records import SITE, Descriptor, PageRecord
from afternote.library.sources.lists import read_csv, read_json_lines
from afternote.library.sources.topics import read_topics
from afternote.library.store import open_library
from afternote.links import Page

CAST = PageRecord("https://example.org/cast", "Cast care, at home", synonyms=("splint", "plâtre"))


def test_topics_their_links_and_the_built_in_pages_merge(settings, build_from, nlm):
    build_from(nlm)
    assert open_library(settings).records() == [
        PageRecord(
            SITE + "ency/article/900001.htm",
            "Quillpox swab",
            spanish=Page(SITE + "spanish/ency/article/900001.htm", "Hisopado del cañón", "es"),
        ),
        PageRecord(SITE + "gout.html", "Gout", synonyms=("podagra",)),
        PageRecord(
            SITE + "quillpox.html",
            "Quillpox",
            synonyms=("Feather fever", "Plume disease"),
            summary="Quillpox is a cause of snorfling. Rest Drink & sleep",
            groups=("Infections",),
            mesh=("D900001",),
            spanish=Page(SITE + "spanish/quillpox.html", "Fiebre del cañón", "es"),
        ),
        PageRecord(SITE + "snorfling.html", "Snorfling", synonyms=("Noisy breathing",)),
    ]


def test_mesh_keeps_clinical_trees_and_unpermuted_terms(settings, build_from, nlm):
    build_from(nlm)
    assert open_library(settings).descriptors() == [
        Descriptor(
            "D900002", "Zorbamycin", ("Zorbamycin", "Zorbamycin Sodium"), ("Zorbex",), ("D02.900",), ("D900009",)
        )
    ]


def test_zipped_and_gzipped_files_read_as_plain_ones(settings, build_from, nlm, tmp_path):
    build_from(nlm)
    plain = open_library(settings)
    (packed := tmp_path / "packed").mkdir()
    (packed / "desc2024.gz").write_bytes(gzip.compress((nlm / "mesh.xml").read_bytes()))
    with zipfile.ZipFile(packed / "topics.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(nlm / "topics.xml", "mplus_topics.xml")
        archive.writestr("__MACOSX/._mplus_topics.xml", "\0")
    build_from(packed, fresh=True)
    library = open_library(settings)
    assert (library.records(), library.descriptors()) == (plain.records(), plain.descriptors())


def test_of_two_dated_files_the_later_is_used(settings, build_from, nlm):
    topics = (nlm / "topics.xml").rename(nlm / "mplus_topics_2026-01-01.xml")
    (nlm / "mplus_topics_2026-02-01.xml").write_bytes(topics.read_bytes().replace(b'"Snorfling"', b'"Snorfles"'))
    assert build_from(nlm).skipped == ("mplus_topics_2026-01-01.xml: a file of its kind with a later name was used",)
    assert open_library(settings).records()[-1].title == "Snorfles"


@pytest.mark.parametrize("declaration", ['"expanded"', 'SYSTEM "mesh.xml"'])
def test_a_file_that_declares_entities_is_refused(build_from, nlm, declaration):
    (nlm / "topics.xml").write_text(
        f"<!DOCTYPE health-topics [<!ENTITY e {declaration}>]><health-topics>"
        f'<health-topic title="T" url="{SITE}t.html"><also-called>&e;</also-called></health-topic></health-topics>'
    )
    with pytest.raises(PermanentError, match="declares XML entities"):
        build_from(nlm)


def test_an_external_dtd_is_not_read(settings, build_from, nlm):
    (dtd := nlm / "own.dtd").write_text('<!ENTITY e "expanded">')
    (nlm / "topics.xml").write_text(
        f'<!DOCTYPE health-topics SYSTEM "{dtd}"><health-topics>'
        f'<health-topic title="T&e;" url="{SITE}t.html"><also-called>&e;</also-called></health-topic></health-topics>'
    )
    build_from(nlm)
    assert "expanded" not in repr(open_library(settings).records())


@pytest.mark.parametrize("name", ["mplus_topics_2012-07-21_fragment.xml", "mplus_topics_2025-03-04_fragment.xml"])
def test_official_files_are_read(shared, name):
    with (shared / "data/formats" / name).open("rb") as file:
        topics, links = read_topics(file)
    pain = next(topic for topic in topics if topic.url == SITE + "abdominalpain.html")
    assert pain.spanish == Page(SITE + "spanish/abdominalpain.html", "Dolor abdominal", "es")
    assert pain.mesh == ("D015746",)
    assert SITE + "ency/article/003789.htm" in {link.url for link in links}
    assert not any("/spanish/" in entry.url or "<" in entry.summary for entry in (*topics, *links))


@pytest.mark.parametrize(
    "text",
    [
        'url,title,synonyms\nhttps://example.org/cast,"Cast care, at home",splint; plâtre',
        '\ufeffURL,Title,Synonyms\r\nhttps://example.org/cast,"Cast care, at home","splint\nplâtre"\r\n,,\r\n',
        'url,title,synonyms\nhttps://example.org/cast,"\x1b[32mCast care, at home\x1b[0m\0",splint;pla\u0302tre',
        'sep=;\r\nurl;title;synonyms\r\nhttps://example.org/cast;Cast care, at home;"splint;plâtre"\r\n',
        "Our handouts,,,\r,,,\r, Title ,Owner,URL,Synonyms\r"
        ',"Cast care, at home",Ortho, https://example.org/cast ,splint|plâtre',
        'url\ttitle\tsynonyms\nhttps://example.org/cast\tCast care,\xa0at home\t"[""splint"", ""plâtre""]"\n',
    ],
)
def test_csv_is_read_as_spreadsheets_save_it(text):
    assert list(read_csv(text.encode())) == [CAST]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_csv_is_read_in_the_encodings_that_excel_saves(encoding):
    text = 'url,title,synonyms\r\nhttps://example.org/cast,"Cast care, at home",splint; plâtre\r\n'
    assert list(read_csv(text.encode(encoding))) == [CAST]


@pytest.mark.parametrize(("cell", "codes"), [("1364430.0", ("1364430",)), ("161; 5640", ("161", "5640")), ("n/a", ())])
def test_drug_codes_are_read_as_spreadsheets_write_numbers(cell, codes):
    [page] = read_csv(f"url,title,RxNorm code\nhttps://example.org/,A,{cell}".encode())
    assert page.rxnorm == codes


def test_json_lines_give_a_page_each():
    text = (
        '\ufeff{"url": "https://example.org/cast", "title": "Cast care, at home", "synonyms": ["splint", "plâtre"]}'
        "\r\n\n"
        '{"url": "http://medlineplus.gov/a.html", "title": "A", "summary": null, "spanish_url": "https://example.org/a"}'
    )
    spanish = Page("https://example.org/a", "A", "es")
    assert list(read_json_lines(text.encode())) == [CAST, PageRecord(SITE + "a.html", "A", spanish=spanish)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"url,title\njavascript:alert(1),A", "line 2: `url` must begin with http"),
        (b"url,title\nfile:///handouts/a.pdf,A", "line 2: `url` must begin with http"),
        (b"url,title\nhttps://user:secret@example.org/,A", "line 2: `url` must begin with http"),
        (b"url,title,spanish url\nhttps://example.org/,A,www.example.org", "`spanish_url` must begin with http"),
        (b"url,title\nhttps://example.org/, ", "line 2: .*`title`"),
        (b"url,title\nhttps://example.org/,Cast care, at home", "line 2: more cells"),
        (b'url,title\nhttps://example.org/,"Cast\nhttps://example.org/b,B', "check its quotes"),
        (b"url,title,language\nhttps://example.org/,Yeso,es", "line 2: a row is for an English page"),
        (b"url,title,title\nhttps://example.org/,A,B", "`title` appears twice"),
        (b"url,title,RxCUI\nhttps://example.org/,A,1.36E+06", "line 2: `rxnorm` .* format the column as text"),
        (b"address,name\nhttps://example.org/,A", "no header row"),
    ],
)
def test_a_bad_csv_names_its_fault(content, cause):
    with pytest.raises(PermanentError, match=cause):
        list(read_csv(content))


@pytest.mark.parametrize("line", [b"[]", b'{"url": ', b'{"url": "https://example.org/", "title": 5}'])
def test_a_bad_json_line_is_named(line):
    with pytest.raises(PermanentError, match="line 2"):
        list(read_json_lines(b"\n" + line))
