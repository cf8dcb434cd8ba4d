"""Downloads public files at a limited rate, for `library sync`, `library check` and `wikipedia`.

It follows redirects, retries transient failures and uses `HTTPS_PROXY`.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

from afternote import __version__
from afternote.errors import PermanentError, TransientError
from afternote.http import MAX_REDIRECTS, REDIRECTS, HttpTransport, Response, proxy_for, reply_of, with_retries

T = TypeVar("T")

ATTEMPTS = 4
LONGEST_WAIT = 120
_TIMEOUT_SECONDS = 60


class NotFoundError(PermanentError):
    pass


class Downloader:
    """One request at a time, `pause` seconds apart, each retried after a transient failure."""

    def __init__(self, pause: float, contact: str = "") -> None:
        self._pause = pause
        agent = f"Afternote/{__version__} ({contact or 'patient-education links'})"
        self._headers = {"User-Agent": agent, "Accept-Encoding": "gzip"}
        self._transports: dict[tuple[str, str], HttpTransport] = {}

    def text(self, url: str) -> str:
        return self.get(url, lambda response: response.read().decode(errors="replace"))

    def get(self, url: str, read: Callable[[Response], T]) -> T:
        """`read` takes the response as it streams, and may raise TransientError to have it fetched again."""
        return self._fetch(url, read)[0]

    def addresses(self, url: str) -> tuple[str, str]:
        """A page's address after its permanent redirects, and after all. By GET, since servers mishandle HEAD."""
        return self._fetch(url, lambda _: None)[1:]

    def _fetch(self, url: str, read: Callable[[Response], T]) -> tuple[T, str, str]:
        waits = (self._pause * 4**attempt for attempt in range(1, ATTEMPTS))
        return with_retries(partial(self._once, url, read), waits, LONGEST_WAIT)

    def _once(self, url: str, read: Callable[[Response], T]) -> tuple[T, str, str]:
        time.sleep(self._pause)
        lasting = url
        for _ in range(MAX_REDIRECTS + 1):
            with self._transport(url).stream(url, self._headers) as response:
                if response.status not in REDIRECTS:
                    _check(response, url)
                    return read(response), lasting, url
                target = urljoin(url, reply_of(response).location)
                lasting, url = target if lasting == url and response.status in (301, 308) else lasting, target
        raise PermanentError(f"cannot download {url}: it redirects too many times")

    def _transport(self, url: str) -> HttpTransport:
        origin = scheme, host = urlsplit(url)[:2]
        if origin not in self._transports:
            self._transports[origin] = HttpTransport(host, _TIMEOUT_SECONDS, proxy=proxy_for(scheme, host))
        return self._transports[origin]


def _check(response: Response, url: str) -> None:
    cause = f"cannot download {url}: the server answered {response.status}"
    if response.status in (408, 429) or response.status >= 500:
        raise TransientError(cause, reply_of(response).retry_after)
    if response.status in (404, 410):
        raise NotFoundError(cause)
    if response.status >= 300:
        raise PermanentError(cause)
