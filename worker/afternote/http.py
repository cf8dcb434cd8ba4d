"""HTTP for the FHIR client, the login and the library sync: a transport, `Retry-After` and retries.

A request's time limit covers all of it, from connecting to the last byte. Its errors name the peer and never the URL,
which may hold a patient's identifier.
"""

import io
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import msgspec
import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import parse_url

from afternote import __version__
from afternote.errors import PermanentError, TransientError, Unanswered

T = TypeVar("T")
Response = urllib3.BaseHTTPResponse

REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 5
MAX_REPLY_BYTES = 64 * 2**20
MAX_RETRY_AFTER_SECONDS = 3600
KEPT_CONNECTIONS = 512
_DEADLINE: ContextVar[float | None] = ContextVar("deadline", default=None)  # of this thread's request


class Reply(msgspec.Struct, frozen=True):
    status: int
    content_type: str
    body: bytes
    location: str = ""  # or Content-Location
    retry_after: float | None = None

    def json(self) -> dict[str, Any]:
        """The body, or an empty object where it is not a JSON object."""
        try:
            return msgspec.json.decode(self.body, type=dict[str, Any])
        except (msgspec.DecodeError, ValueError, RecursionError):
            return {}


class _TimedReads(io.RawIOBase):
    """A socket's own timeout starts again with each byte, so a peer that trickles them would never meet it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._seconds = connection, connection.gettimeout()
        self._file = connection.makefile("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        deadline = _DEADLINE.get()
        seconds = self._seconds if deadline is None else deadline - time.monotonic()
        if seconds is not None and seconds <= 0:
            raise TimeoutError
        self._socket.settimeout(seconds)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _TimedResponse(HTTPResponse):
    def __init__(self, connection: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(connection, *arguments, **options)
        self.fp.close()
        self.fp = io.BufferedReader(_TimedReads(connection))


class _Pool(urllib3.HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _TimedResponse


class _TlsPool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _TimedResponse


class HttpTransport:
    """Threads may share one. Errors name the `peer`, and `ca_setting` as the setting that gave `ca_file`."""

    def __init__(
        self,
        peer: str,
        seconds: float,
        ca_file: Path | None = None,
        ca_setting: str = "SSL_CERT_FILE",
        proxy: str | None = None,
    ) -> None:
        try:
            trusted = ssl.create_default_context(cafile=ca_file) if ca_file else None
        except OSError:
            raise PermanentError(f"{ca_setting} is not a readable PEM file of certificates") from None
        self._peer, self._seconds, self._ca_setting = peer, seconds, ca_setting
        options: dict[str, Any] = {
            "maxsize": KEPT_CONNECTIONS,
            "retries": False,
            "timeout": urllib3.Timeout(total=seconds),
            "ssl_context": trusted,
        }
        self._pools = _through_proxy(proxy, options) if proxy else urllib3.PoolManager(**options)
        self._pools.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}

    def send(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None, limit: int = MAX_REPLY_BYTES
    ) -> Reply:
        with self._our_errors():
            try:
                return self._exchange(method, url, headers, body, limit)
            except exceptions.ProtocolError:  # the server may have closed a kept connection just as we used it
                if method != "GET":
                    raise
                return self._exchange(method, url, headers, body, limit)

    @contextmanager
    def stream(self, url: str, headers: dict[str, str]) -> Iterator[Response]:
        """A GET whose body has no limit of size or time, so long as it keeps coming."""
        with self._our_errors(), self._open("GET", url, headers, None) as response:
            _DEADLINE.set(None)
            yield response

    def _exchange(self, method: str, url: str, headers: dict[str, str], body: bytes | None, limit: int) -> Reply:
        content = bytearray()
        with self._open(method, url, headers, body) as response:
            while chunk := response.read1(2**16, decode_content=True):
                content += chunk
                if len(content) > limit:
                    raise PermanentError(f"{self._peer}'s reply is larger than {limit:,} bytes")
            return reply_of(response, bytes(content))

    @contextmanager
    def _open(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> Iterator[Response]:
        headers = {"User-Agent": f"afternote/{__version__}", **headers}
        _DEADLINE.set(time.monotonic() + self._seconds)
        response = self._pools.urlopen(method, url, False, body=body, headers=headers, preload_content=False)
        try:
            yield response
        finally:
            response.close()  # a connection that was read to its end is back in the pool by now
            response.release_conn()

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        """Turn urllib3's errors into ours. They are not chained, since they quote the URL."""
        try:
            yield
        except exceptions.LocationValueError:
            raise PermanentError("a URL is malformed") from None
        except exceptions.ConnectTimeoutError:  # a refused connection and an unknown host are kinds of it
            raise TransientError(f"cannot connect to {self._peer}") from None
        except exceptions.SSLError:
            raise Unanswered(f"TLS with {self._peer} failed: check its certificate and {self._ca_setting}") from None
        except exceptions.HTTPError:
            raise Unanswered(f"{self._peer} did not answer") from None


def proxy_for(scheme: str, host: str) -> str | None:
    """The proxy that the environment names for a host outside the hospital."""
    return None if proxy_bypass(host) else getproxies().get(scheme)


def _through_proxy(proxy: str, options: dict[str, Any]) -> urllib3.ProxyManager:
    url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
    return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **options)


def reply_of(response: Response, body: bytes = b"") -> Reply:
    header = response.headers.get
    location = header("Location") or header("Content-Location", "")
    return Reply(response.status, header("Content-Type", ""), body, location, retry_after(header("Retry-After", "")))


def retry_after(header: str) -> float | None:
    """The seconds to wait, from either form of the header (RFC 9110, 10.2.3)."""
    try:
        seconds = float(header) if re.fullmatch(r"[\d.]+", header.strip()) else None
        if seconds is None and (date := parsedate_tz(header)):
            seconds = mktime_tz(date) - time.time()
    except (ValueError, OverflowError):
        return None
    return None if seconds is None else min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def with_retries(step: Callable[[], T], waits: Iterable[float], longest: float = MAX_RETRY_AFTER_SECONDS) -> T:
    """Try again after each TransientError: once for each of `waits`, unless the peer names another time.

    A peer that asks for more than `longest` seconds is not waited for.
    """
    for usual in waits:
        try:
            return step()
        except TransientError as error:
            wait = usual if error.retry_after is None else error.retry_after
            if wait > longest:
                raise
            time.sleep(wait)
    return step()
