"""Downloads NLM's files and builds a library from them, for `library sync` and the worker's schedule.

A download that fails leaves the old library in use.
"""

import gzip
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.http import Response
from afternote.library.build import Built, Prepare, install
from afternote.library.editions import SourceFile
from afternote.library.progress import Progress, silent
from afternote.library.records import SITE, PageRecord, canonical, merge
from afternote.library.sources import indexes, mesh
from afternote.library.sources.files import Material, read_folder
from afternote.library.sources.markup import parse_html
from afternote.library.web import Downloader, NotFoundError
from afternote.settings.library import LibrarySettings

PAUSE_SECONDS = 0.25
_TOPICS_FILE = re.compile(r"mplus_topics_compressed_\d{4}-\d\d-\d\d\.zip$")


def sync(settings: LibrarySettings, prepare: Prepare, progress: Progress = silent, *, fresh: bool = False) -> Built:
    """Replace NLM's part of the library. Lists of pages from earlier builds are kept, unless `fresh`."""
    try:
        with TemporaryDirectory(prefix="afternote-sync-") as scratch:
            material = _download(Downloader(PAUSE_SECONDS), settings, Path(scratch), progress)
    except OSError as error:
        raise PermanentError(f"cannot store the downloads: {error}") from None
    return install(settings, material, prepare, progress, fresh=fresh)


def _download(web: Downloader, settings: LibrarySettings, folder: Path, progress: Progress) -> Material:
    _save(web, _newest_topics(web, settings.medlineplus_url), folder, progress)
    _save_mesh(web, settings.mesh_url, folder, progress)
    material = read_folder(folder, progress)
    if not (material.sources and material.descriptors):
        raise PermanentError("the downloaded files hold no health topics or no MeSH")
    # Named without the folder or the date, so that the same content gives the same version.
    material.sources = [replace(source, name="MedlinePlus's health topics") for source in material.sources]
    listed = _listed_pages(web, settings.medlineplus_url, progress)
    material.sources.append(SourceFile("index", "MedlinePlus's drug and encyclopedia indexes", tuple(listed)))
    return material


def _newest_topics(web: Downloader, site: str) -> str:
    page = site + "xml.html"
    links = parse_html(web.text(page)).xpath("//a/@href")
    by_name = {found[0]: link.strip() for link in links if (found := _TOPICS_FILE.search(link.strip()))}
    if not by_name:
        raise PermanentError(f"{page} links to no mplus_topics_compressed file; it may have changed its layout")
    # A mirror's copy of the page still links to MedlinePlus itself.
    return canonical(urljoin(page, by_name[max(by_name)])).replace(SITE, site, 1)


def _save_mesh(web: Downloader, base: str, folder: Path, progress: Progress) -> None:
    year = datetime.now(UTC).year
    # A year's MeSH comes out late in the year before, and takes the place of the last one.
    for edition in (year, year + 1, year - 1):
        file = folder / f"desc{edition}.gz"
        with suppress(NotFoundError):
            _save(web, base + file.name, folder, progress)
            if _holds_mesh(file):
                return
            file.unlink()
    raise PermanentError(f"found no desc{year}.gz, nor that of the year before or after, in {base}; check mesh_url")


def _holds_mesh(file: Path) -> bool:
    """For a year that it lacks, a server may answer 200 with a web page, which may even be gzipped."""
    try:
        with gzip.open(file) as stream:
            return f"<{mesh.ROOT}".encode() in stream.read(2**16)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def _save(web: Downloader, url: str, folder: Path, progress: Progress) -> None:
    name = url.rpartition("/")[2]

    def write(response: Response) -> None:
        length = response.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() else None
        # Some servers label a .gz file as gzip-encoded, which would have it unpacked.
        packed = name.endswith(".gz") and response.headers.get("Content-Encoding") == "gzip"
        with (folder / name).open("wb") as file:
            for chunk in response.stream(2**16, decode_content=not packed):
                file.write(chunk)
                progress(f"Downloading {name}", response.tell(), size)

    web.get(url, write)


def _listed_pages(web: Downloader, site: str, progress: Progress) -> list[PageRecord]:
    records: list[PageRecord] = []
    paths = (*indexes.PATHS, *indexes.OPTIONAL_PATHS)
    for done, path in enumerate(paths, 1):
        with suppress(*([NotFoundError] if path in indexes.OPTIONAL_PATHS else [])):
            records += indexes.read_index(web.text(site + path), path)
        progress("Downloading the drug and encyclopedia indexes", done, len(paths))
    for section in ("druginfo", "ency"):
        if not any(record.url.startswith(SITE + section) for record in records):
            raise PermanentError(f"the indexes under {site}{section}/ list no pages")
    return merge(records)
