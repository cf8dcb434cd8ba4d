"""Opens the library in use for the linker: the one built under AFTERNOTE_HOME, or the built-in one."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import get_args

from afternote.errors import PermanentError
from afternote.library import vocabulary
from afternote.library.editions import Edition, Editions, Kind
from afternote.library.embedded import EmbeddedIndex
from afternote.library.records import Descriptor, PageRecord, merge
from afternote.library.search import INDEX_FORMAT, BackEnd, Document, Hit, Query, document, search
from afternote.library.vocabulary import Vocabulary
from afternote.programs import cache_folder
from afternote.settings.library import LibrarySettings


class Library:
    """The built-in pages, with those of one edition if any was built. Opening it reads no records."""

    def __init__(self, settings: LibrarySettings, edition: Edition | None) -> None:
        self._settings = settings
        self._edition = edition
        self._editions = Editions(settings.home)
        self._name = edition.path.name if edition else None
        self._back_end: BackEnd | None = None
        self.site_pages_only = settings.site_pages_only
        self.built_in = edition is None
        # The vocabulary is merged on reading, so an upgrade that changes it needs no new build.
        digest = sha256(f"{self._name} {vocabulary.digest()} {INDEX_FORMAT}".encode()).hexdigest()[:12]
        self.version = f"{'full' if edition else 'built-in'}-{digest}"
        self.folder = _folder(edition, self.version)

    def records(self) -> list[PageRecord]:
        """The English pages, in order of URL. Each call reads them again, so that a worker need not hold them."""
        return _records(self._edition)

    def vocabulary(self) -> Vocabulary:
        rules = (rule for source in (self._edition.sources() if self._edition else ()) for rule in source.rules)
        return Vocabulary(vocabulary.definitions(), vocabulary.senses(), tuple(rules))

    def descriptors(self) -> list[Descriptor]:
        return self._edition.descriptors() if self._edition else []

    def is_current(self) -> bool:
        return self._editions.current_name() == self._name

    def search(self, queries: Sequence[Query]) -> list[list[Hit]]:
        """The hits of each query, best first, in one round trip. Raises TransientError if the index is out of reach."""
        return search(self._index(), queries)

    def ensure_index(self) -> None:
        """Make the search index now, which the first search would otherwise do."""
        self._index().ensure_index()

    def tagged_index(self, name: str, tags_of: Callable[[str], list[str]]) -> BackEnd:
        """A second index, of only the pages whose URL has tags. `name` must change whenever the tags may."""
        return self._open_index(f"-{name}", partial(_tagged_documents, self._edition, tags_of))

    def _index(self) -> BackEnd:
        if self._back_end is None:
            # Not a bound method: that cycle would keep the edition's lock until the next garbage collection.
            self._back_end = self._open_index("", partial(_documents, self._edition))
        return self._back_end

    def _open_index(self, suffix: str, documents: Callable[[], list[Document]]) -> BackEnd:
        if self._settings.opensearch_url:
            from afternote.library.opensearch import OpenSearchIndex

            return OpenSearchIndex(self._settings, self.version + suffix, documents)
        return EmbeddedIndex(self.folder / f"index{suffix}", documents)


def open_library(settings: LibrarySettings) -> Library:
    return Library(settings, Editions(settings.home).current())


def _records(edition: Edition | None) -> list[PageRecord]:
    sources = sorted(edition.sources() if edition else [], key=lambda source: get_args(Kind).index(source.kind))
    return merge([*(record for source in sources for record in source.entries), *vocabulary.builtin_records()])


def _documents(edition: Edition | None) -> list[Document]:
    return list(map(document, _records(edition)))


def _tagged_documents(edition: Edition | None, tags_of: Callable[[str], list[str]]) -> list[Document]:
    return [document(record, tags) for record in _records(edition) if (tags := tags_of(record.url))]


def _folder(edition: Edition | None, version: str) -> Path:
    """Where things compiled from the library are kept: beside it, or in the cache if we may not write there."""
    for parent in (*([edition.path] if edition else []), cache_folder() / "libraries"):
        try:
            (parent / version).mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(parent / version, os.W_OK):
            return parent / version
    raise PermanentError(f"cannot write to {cache_folder()}; set XDG_CACHE_HOME to a folder that this user can write")
