"""Builds a library from a folder's files, and switches to it. `library build`, `sync` and `check` call it.

The switch is the last step, so a build that fails or is killed leaves the old library in use.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec import Struct

from afternote.errors import PermanentError, TransientError
from afternote.library.editions import Editions, SourceFile
from afternote.library.progress import Progress, silent
from afternote.library.records import Descriptor
from afternote.library.sources.files import Material, read_folder
from afternote.library.store import Library
from afternote.settings.library import LibrarySettings

Prepare = Callable[[Library], None]


class Built(Struct, frozen=True):
    version: str
    pages: int
    spanish_pages: int
    descriptors: int
    kept: tuple[str, ...]  # what was carried over from the library before
    dropped: tuple[str, ...]  # lists that were in it, and have left their folder or given way to one of the same name
    skipped: tuple[str, ...]  # files that were not read, each with the reason


def build(
    settings: LibrarySettings, folder: Path, prepare: Prepare, progress: Progress = silent, *, fresh: bool = False
) -> Built:
    """Build from the files in `folder`. Unless `fresh`, keep whatever they do not replace of the library in use."""
    material = read_folder(folder, progress)
    if not (material.sources or material.descriptors):
        skipped = "".join(f"; skipped {reason}" for reason in material.skipped)
        raise PermanentError(f"found no health topics, MeSH or list of pages in {folder}{skipped}")
    return install(settings, material, prepare, progress, folder=folder.resolve(), fresh=fresh)


def install(
    settings: LibrarySettings,
    material: Material,
    prepare: Prepare,
    progress: Progress,
    *,
    folder: Path | None = None,
    fresh: bool = False,
) -> Built:
    """Store, index and `prepare` a new library, and only then put it in use."""
    editions = Editions(settings.home)
    try:
        with editions.locked():
            try:
                return _install(settings, editions, material, prepare, progress, folder, fresh)
            finally:
                # What cannot be deleted now is deleted by a later build.
                with suppress(OSError, PermanentError, TransientError):
                    editions.prune(lambda version: _drop_index(settings, version))
    except OSError as error:
        raise PermanentError(f"cannot write the library under {settings.home}: {error}") from None


def _install(
    settings: LibrarySettings,
    editions: Editions,
    material: Material,
    prepare: Prepare,
    progress: Progress,
    folder: Path | None,
    fresh: bool,
) -> Built:
    old_sources, old_descriptors = ([], []) if fresh else _in_use(editions)
    kept = [old for old in old_sources if not _is_replaced(old, material.sources, folder)]
    sources = sorted([*material.sources, *kept], key=lambda source: source.name)
    names = {source.name for source in sources}
    descriptors = material.descriptors or old_descriptors
    progress("Indexing pages", 0, None)
    edition = editions.write(sources, descriptors)
    library = Library(settings, edition)
    library.ensure_index()
    progress("Compiling the lexicon", 0, None)
    prepare(library)
    records = library.records()
    editions.switch_to(edition)
    kept_mesh = ["MeSH"] if descriptors and not material.descriptors else []
    return Built(
        version=library.version,
        pages=len(records),
        spanish_pages=sum(record.spanish is not None for record in records),
        descriptors=len(descriptors),
        kept=tuple(dict.fromkeys([*(source.name for source in kept), *kept_mesh])),
        dropped=tuple(old.name for old in old_sources if old.kind == "list" and old.name not in names),
        skipped=tuple(material.skipped),
    )


def _in_use(editions: Editions) -> tuple[list[SourceFile], list[Descriptor]]:
    edition = editions.current()
    return (edition.sources(), edition.descriptors()) if edition else ([], [])


def _is_replaced(old: SourceFile, sources: list[SourceFile], folder: Path | None) -> bool:
    same_kind = [PurePath(new.name).name for new in sources if new.kind == old.kind]
    if old.kind != "list":
        return bool(same_kind)
    return PurePath(old.name).parent == folder or PurePath(old.name).name in same_kind


def _drop_index(settings: LibrarySettings, version: str) -> None:
    if settings.opensearch_url:
        from afternote.library.opensearch import drop_index

        drop_index(settings, version)
