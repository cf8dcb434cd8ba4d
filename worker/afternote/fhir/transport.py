"""One HTTP exchange, and what a failed one means."""

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from typing import IO, Any

import msgspec
import urllib3
from urllib3 import exceptions

from afternote import __version__
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.fhir.errors import Conflict, Deleted, Forbidden, Refused, Unanswered
from afternote.settings.delivery import DeliverySettings

MAX_REPLY_BYTES = 64 * 2**20
MAX_RETRY_AFTER_SECONDS = 3600
KEPT_CONNECTIONS = 128

# An OperationOutcome's prose may quote the patient, so an error repeats only its codes and element names.
_ISSUE_CODE = re.compile(r"[a-z-]{1,20}")
_ELEMENT = re.compile(r"(Bundle|CommunicationRequest|DocumentReference|Provenance)(\.[a-zA-Z]+(\[\d+\])?)+")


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


class HttpTransport:
    def __init__(self, settings: DeliverySettings) -> None:
        trusted = None
        if settings.fhir_ca_file:
            try:
                trusted = ssl.create_default_context(cafile=settings.fhir_ca_file)
            except OSError:
                raise PermanentError("fhir_ca_file is not a readable PEM file of certificates") from None
        self._seconds = settings.fhir_timeout_seconds
        self._pools = urllib3.PoolManager(
            maxsize=KEPT_CONNECTIONS, retries=False, timeout=urllib3.Timeout(total=self._seconds), ssl_context=trusted
        )

    def send(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None = None, limit: int = MAX_REPLY_BYTES
    ) -> Reply:
        with _our_errors():
            try:
                return self._exchange(method, url, headers, body, limit)
            except exceptions.ProtocolError:  # the server may have closed a kept connection just as we used it
                if method != "GET":
                    raise
                return self._exchange(method, url, headers, body, limit)

    def download(self, url: str, headers: dict[str, str], into: IO[bytes]) -> Reply:
        """A GET of any size and length of time. The reply has no body."""
        with _our_errors(), self._open("GET", url, headers, None) as response:
            if response.status == 200:
                into.writelines(response.stream(2**20, decode_content=True))
            return _reply(response, b"")

    def _exchange(self, method: str, url: str, headers: dict[str, str], body: bytes | None, limit: int) -> Reply:
        deadline = time.monotonic() + self._seconds
        content = bytearray()
        with self._open(method, url, headers, body) as response:
            while chunk := response.read1(2**16, decode_content=True):
                content += chunk
                if len(content) > limit:
                    raise PermanentError(f"the FHIR server's reply is larger than {limit:,} bytes")
                if time.monotonic() > deadline:
                    raise exceptions.TimeoutError
            return _reply(response, bytes(content))

    @contextmanager
    def _open(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        headers = {"User-Agent": f"afternote/{__version__}", **headers}
        response = self._pools.urlopen(method, url, False, body=body, headers=headers, preload_content=False)
        try:
            yield response
        finally:
            response.close()  # a connection that was read to its end is back in the pool by now
            response.release_conn()


@contextmanager
def _our_errors() -> Iterator[None]:
    """urllib3's own quote the URL, which may hold a patient's identifier, so none is chained."""
    try:
        yield
    except exceptions.LocationValueError:
        raise PermanentError("a URL is malformed") from None
    except exceptions.ConnectTimeoutError:  # a refused connection and an unknown host are kinds of it
        raise TransientError("cannot connect to the FHIR server") from None
    except exceptions.SSLError:
        raise Unanswered("TLS with the FHIR server failed: check its certificate and fhir_ca_file") from None
    except exceptions.HTTPError:
        raise Unanswered("the FHIR server did not answer") from None


def _reply(response: urllib3.BaseHTTPResponse, body: bytes) -> Reply:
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


def failure(status: int, action: str, outcome: dict[str, Any], wait: float | None = None) -> AfternoteError:
    """The error for an HTTP status, whether of a request or of one entry in a Bundle."""
    cause = f"the FHIR server answered {status}{_issues(outcome)} to {action}"
    if status == 401:
        return TransientError(f"{cause}: check the FHIR login settings", wait)
    if status == 403:
        return Forbidden(f"{cause}: check the FHIR login and its permissions", wait)
    if status in (409, 412):
        return Conflict(cause, 1)
    if status in (407, 423, 425, 429, 503):
        return TransientError(cause, wait)
    if status == 408 or (status >= 500 and status != 501):
        return Unanswered(cause, wait)
    return (Deleted if status == 410 else Refused)(cause, status)


def _issues(outcome: dict[str, Any]) -> str:
    try:
        issue = outcome["issue"][0]
        words = [issue["code"]] if _ISSUE_CODE.fullmatch(issue["code"]) else []
        words += filter(_ELEMENT.fullmatch, issue.get("expression", ())[:1])
    except (LookupError, TypeError):
        return ""
    return f" ({' at '.join(words)})" if words else ""
