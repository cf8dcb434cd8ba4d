"""Reads a build's folder. It tells files apart by name and outermost element, and each error names its file."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, Any, cast

from lxml import etree

from afternote.errors import PermanentError
from afternote.library.editions import SourceFile
from afternote.library.progress import Progress
from afternote.library.records import Descriptor
from afternote.library.sources import lists, mesh, sheets, topics
from afternote.library.sources.markup import root_tag

_LISTS = {
    ".csv": lists.read_csv,
    ".tsv": lists.read_csv,
    ".jsonl": lists.read_json_lines,
    ".ndjson": lists.read_json_lines,
}
_SHEETS = (".csv", ".tsv", ".txt")  # Excel saves "Unicode Text" as .txt
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_SUFFIXES = {*_LISTS, ".xml", ".gz", ".zip"}


@dataclass
class Material:
    """What has been read for one build."""

    sources: list[SourceFile] = field(default_factory=list)
    descriptors: list[Descriptor] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def read_folder(folder: Path, progress: Progress) -> Material:
    material = Material()
    with _errors_naming(folder):
        # Later names come first, so that of NLM's dated files the newest is the one used.
        paths = sorted(folder.resolve().iterdir(), key=lambda path: path.name, reverse=True)
    for path in paths:
        if _is_hidden(path):
            continue
        if path.is_dir() or not _is_read(path, _SUFFIXES, paths):
            material.skipped.append(f"{path.name}: not a .xml, .zip, .gz, .jsonl or .csv file")
            continue
        with _errors_naming(path):
            for name, stream in _unpacked(path, progress):
                _read(name, stream, path, material)
    return material


def _is_read(file: PurePath, suffixes: Collection[str], beside: Collection[PurePath]) -> bool:
    """A site's own sheet is never passed over, since it may block pages."""
    suffix, is_sheet = file.suffix.lower(), sheets.is_sheet(file.name)
    if is_sheet and suffix in _WORKBOOKS and file.with_suffix(".csv") not in beside:
        raise PermanentError(f"cannot read {file.name}: save it as {file.stem}.csv")
    return suffix in suffixes or (is_sheet and suffix in _SHEETS)


def _is_hidden(path: PurePath) -> bool:
    return path.name.startswith((".", "~$"))  # the latter is Excel's lock file


def _unpacked(path: Path, progress: Progress) -> Iterator[tuple[PurePath, IO[bytes]]]:
    with _ProgressFile(path, progress) as file:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive:
                names = sorted(map(PurePath, archive.namelist()), reverse=True)
                for name in names:
                    if not _is_hidden(name) and _is_read(name, {*_LISTS, ".xml"}, names):
                        with archive.open(str(name)) as member:
                            yield name, member
        elif path.suffix.lower() == ".gz":
            with gzip.open(file) as stream:
                yield PurePath(path.stem), cast(IO[bytes], stream)
        else:
            yield path, file


def _read(name: PurePath, stream: IO[bytes], path: Path, material: Material) -> None:
    if name.suffix.lower() in _SHEETS and sheets.is_sheet(name.name):
        material.sources.append(SourceFile("list", str(path), (), tuple(sheets.read_sheet(name.name, stream.read()))))
        return
    if read_list := _LISTS.get(name.suffix.lower()):
        material.sources.append(SourceFile("list", str(path), _not_empty(tuple(read_list(stream.read())))))
        return
    root = root_tag(stream)
    stream.seek(0)
    if root == topics.ROOT and all(source.kind != "topics" for source in material.sources):
        found, links = topics.read_topics(stream)
        material.sources += [
            SourceFile("topics", str(path), _not_empty(tuple(found))),
            SourceFile("links", str(path), tuple(links)),
        ]
    elif root == mesh.ROOT and not material.descriptors:
        material.descriptors += _not_empty(tuple(mesh.read_descriptors(stream)))
    elif root in (topics.ROOT, mesh.ROOT):
        material.skipped.append(f"{path.name}: a file of its kind with a later name was used")
    else:
        raise PermanentError(f"its outermost element is <{root}>, not <{topics.ROOT}> or <{mesh.ROOT}>")


def _not_empty(records: tuple[Any, ...]) -> tuple[Any, ...]:
    if not records:
        raise PermanentError("it holds no English pages and no clinical descriptors")
    return records


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    # zipfile raises RuntimeError for an encrypted member or an unknown compression.
    damaged = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, etree.LxmlError)
    try:
        yield
    except (PermanentError, *damaged) as error:
        raise PermanentError(f"cannot read {path.name}: {error}") from None


class _ProgressFile(io.BufferedReader):
    def __init__(self, path: Path, progress: Progress) -> None:
        super().__init__(io.FileIO(path))
        self._step, self._size, self._progress = f"Reading {path.name}", path.stat().st_size, progress

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        self._progress(self._step, self.tell(), self._size)
        return content
