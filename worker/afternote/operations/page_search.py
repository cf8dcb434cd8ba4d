"""The library, for a reviewer who releases, swaps or adds a page. It opens on first use, and follows a new build."""

from threading import Lock

from afternote.errors import PermanentError
from afternote.language.compiler import load_lexicon
from afternote.language.lexicon import Lexicon
from afternote.library.store import Library, open_library
from afternote.linking.lookup import find_pages, link_to, may_send
from afternote.links import Link
from afternote.settings import Settings

_LONGEST_QUERY = 200


class PageSearch:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._opened: tuple[Library, Lexicon] | None = None
        self._lock = Lock()

    def find(self, words: str) -> list[Link]:
        with self._lock:
            return find_pages(*self._library(), words[:_LONGEST_QUERY]) if words.strip() else []

    def link(self, url: str) -> Link:
        """A form names a page by its URL, but only a page of the library can be sent."""
        with self._lock:
            if link := link_to(*self._library(), url):
                return link
        raise PermanentError("that page is not in the library, or may not be sent")

    def check_still_allowed(self, url: str) -> None:
        """A page may have been blocked, or have gone, while its link waited."""
        with self._lock:
            if not may_send(*self._library(), url):
                raise PermanentError("that page is no longer in the library, or may not be sent; swap or decline it")

    def _library(self) -> tuple[Library, Lexicon]:
        if not (self._opened and self._opened[0].is_current()):
            library = open_library(self._settings)
            self._opened = library, load_lexicon(library)
        return self._opened
