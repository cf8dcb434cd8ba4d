"""The FHIR client for delivery, intake's fetches, the hook's searches and bulk export. Threads may share one.

It talks to the configured base and to nothing else, and turns each failure into one of `fhir.errors`.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, Literal
from urllib.parse import quote, unquote, urlencode, urljoin

import msgspec
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from afternote.errors import PermanentError, TransientError, Unanswered
from afternote.fhir.errors import failure
from afternote.fhir.login import open_login
from afternote.http import MAX_REDIRECTS, MAX_REPLY_BYTES, REDIRECTS, HttpTransport, Reply, reply_of
from afternote.settings.delivery import DeliverySettings

Resource = dict[str, Any]

FHIR_JSON = "application/fhir+json"
MAX_PAGES = 100
# HAPI answers a repeated search from a cache for a minute, unless told not to.
_READING = {"Accept": FHIR_JSON, "Cache-Control": "no-cache"}
# HAPI keeps the security labels that an update leaves out, unless told not to. Other servers ignore the header.
_WRITING = {
    "Accept": FHIR_JSON,
    "Content-Type": FHIR_JSON,
    "Prefer": "return=minimal",
    "X-Meta-Snapshot-Mode": "SECURITY_LABEL",
}
_TYPE_AND_ID = re.compile(r"[A-Za-z]+/\w[\w.-]*", re.ASCII)
_ESCAPES = str.maketrans({separator: f"\\{separator}" for separator in "\\|,$"})
_PORTS = {"http": 80, "https": 443}


class FhirClient:
    def __init__(self, settings: DeliverySettings) -> None:
        if not settings.fhir_url:
            raise PermanentError("fhir_url is not set")
        self.base = settings.fhir_url
        self._origin, self._path = _origin_and_path(self.base)
        self._transport = HttpTransport(
            "the FHIR server", settings.fhir_timeout_seconds, settings.fhir_ca_file, "fhir_ca_file"
        )
        self._seconds = settings.fhir_timeout_seconds
        self._login = open_login(settings, self._transport)

    def is_own(self, url: str) -> bool:
        """Whether a relative or absolute URL lies under the base."""
        try:
            origin, path = _origin_and_path(urljoin(f"{self.base}/", url))
        except (PermanentError, ValueError):
            return False
        # Some servers decode a path, or drop a segment's parameters, before they resolve its dots.
        climbs = ".." in re.split(r"[/\\;]", unquote(unquote(path)))
        return origin == self._origin and f"{path}/".startswith(f"{self._path}/") and not climbs

    def fetch(self, url: str, limit: int = MAX_REPLY_BYTES) -> Reply:
        url = self._own(url)
        reply = _checked(self._get(url, FHIR_JSON, limit), "a read")
        if "/Binary/" in url and (found := reply.json()).get("resourceType") == "Binary" and "data" not in found:
            return _checked(self._get(url, "*/*", limit), "a read")  # Medplum gives stored bytes only as raw content
        return reply

    def read(self, reference: str) -> Resource:
        return self.get(self._own(reference), "a read", is_search=False)

    def get(self, url: str, action: str, *, is_search: bool) -> Resource:
        """One resource, or one page of a search, from a URL under the base."""
        reply = self._get(url, FHIR_JSON, MAX_REPLY_BYTES)
        return _bundle(reply, action) if is_search else _resource(_checked(reply, action))

    def search(
        self, kind: str, parameters: Mapping[str, str] | Sequence[tuple[str, str]], *, long: bool = False
    ) -> Iterator[Resource]:
        """The matches of every page. Escape a value that came from a message with `token`.

        All the pages share one time limit. In a `long` search it starts again after each page with a new match.
        """
        url = f"{self.base}/{kind}?{urlencode(parameters, quote_via=quote)}"
        urls, ids = {url}, set[object]()
        deadline, pages_left = time.monotonic() + self._seconds, MAX_PAGES
        while True:
            page = self.get(url, f"a search for {kind}", is_search=True)
            resources = (entry.get("resource", {}) for entry in page.get("entry") or ())
            matches = [resource for resource in resources if resource.get("resourceType") == kind]
            yield from matches
            following = [link["url"] for link in page.get("link") or () if link.get("relation") == "next"]
            if not following:
                return
            if (url := self._own(following[0])) in urls:
                raise PermanentError("the FHIR server's pages of results go round in a circle")
            urls.add(url)
            pages_left -= 1
            if long and (new := {match.get("id") for match in matches} - ids):
                ids |= new
                deadline, pages_left = time.monotonic() + self._seconds, MAX_PAGES
            if not pages_left or time.monotonic() > deadline:
                raise TransientError(f"the FHIR server's pages of results do not end, in a search for {kind}")

    def transact(self, entries: list[Resource], *, is_first: bool = False) -> list[Resource]:
        """The entries of the response, all of them successes. `is_first` says that they only create a note's links."""
        return checked_entries(entries, self.exchange("transaction", entries))

    def exchange(self, kind: Literal["batch", "transaction"], entries: list[Resource]) -> list[Resource]:
        """One entry of the response for each that was sent, successful or not."""
        headers = _WRITING if kind == "transaction" else _READING | {"Content-Type": FHIR_JSON}
        body = msgspec.json.encode({"resourceType": "Bundle", "type": kind, "entry": entries})
        reply = self._send("POST", self.base, dict(headers), body, MAX_REPLY_BYTES)
        answers: list[Resource] = _bundle(reply, f"a {kind}").get("entry") or []
        if len(answers) != len(entries):
            raise Unanswered(f"the FHIR server answered only part of a {kind}")
        return answers

    def create(self, resource: Resource) -> str:
        """The new resource's id, which is empty if the server does not tell it."""
        kind = resource["resourceType"]
        reply = _checked(self._write("POST", f"{self.base}/{kind}", resource), f"a write of {kind}")
        made = id_in(reply.location, kind) or str(reply.json().get("id", ""))
        if not made and reply.status != 201:
            raise Unanswered(f"the FHIR server did not confirm a write of {kind}")
        return made

    def update(self, resource: Resource) -> None:
        kind = resource["resourceType"]
        guard = {"If-Match": tag} if (tag := etag(resource)) else {}
        _checked(self._write("PUT", f"{self.base}/{kind}/{resource['id']}", resource, guard), f"an update of {kind}")

    def ask(self, url: str, headers: dict[str, str], method: str = "GET") -> Reply:
        """A request to a URL that the server itself gave, which may lie beside the base but on no other host."""
        return _checked(self._send(method, self._same_origin(url), headers, None, MAX_REPLY_BYTES), "a bulk export")

    def download(self, url: str, into: IO[bytes], with_login: bool) -> None:
        """A bulk export's file. It may be on any host, but the login goes only to the server's own."""
        url = self._same_origin(url) if with_login else url
        for _ in range(MAX_REDIRECTS + 1):
            if self.base.lower().startswith("https:") and not url.lower().startswith("https:"):
                raise PermanentError("a bulk export's file is not behind TLS")
            login = self._login.header() if with_login and _origin_and_path(url)[0] == self._origin else ""
            headers = {"Accept": "application/fhir+ndjson"} | ({"Authorization": login} if login else {})
            with self._transport.stream(url, headers) as response:
                if response.status == 200:
                    into.writelines(response.stream(2**20, decode_content=True))
                reply = reply_of(response)
            if reply.status not in REDIRECTS:
                _checked(reply, "a download")
                return
            url = urljoin(url, reply.location)
        raise PermanentError("the FHIR server redirects too many times")

    def _same_origin(self, url: str) -> str:
        url = urljoin(f"{self.base}/", url)
        if _origin_and_path(url)[0] != self._origin:
            raise PermanentError("the FHIR server asks for our login on another host")
        return url

    def _own(self, url: str) -> str:
        if _TYPE_AND_ID.fullmatch(url):
            return f"{self.base}/{url}"
        if not self.is_own(url):
            raise PermanentError("a URL lies outside the configured FHIR server")
        return urljoin(f"{self.base}/", url)

    def _get(self, url: str, accept: str, limit: int) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._send("GET", url, _READING | {"Accept": accept}, None, limit)
            if reply.status not in REDIRECTS:
                return reply
            url = self._own(urljoin(url, reply.location))
        raise PermanentError("the FHIR server redirects too many times")

    def _write(self, method: str, url: str, resource: Resource, extra: Mapping[str, str] = {}) -> Reply:
        return self._send(method, url, {**_WRITING, **extra}, msgspec.json.encode(resource), MAX_REPLY_BYTES)

    def _send(self, method: str, url: str, headers: dict[str, str], body: bytes | None, limit: int) -> Reply:
        for _ in range(2):
            if login := self._login.header():
                headers["Authorization"] = login
            reply = self._transport.send(method, url, headers, body, limit)
            if reply.status != 401 or not self._login.renew(login):
                break
        return reply


def checked_entries(entries: list[Resource], answers: list[Resource]) -> list[Resource]:
    """A server that does not roll a transaction back answers 200 though an entry failed."""
    for sent, answer in zip(entries, answers, strict=True):
        if (status := entry_status(answer)) >= 300:
            action = f"a write of {sent['resource']['resourceType']}"
            raise failure(status, action, answer.get("response", {}).get("outcome", {}))
    return answers


def etag(resource: Resource) -> str:
    version = resource.get("meta", {}).get("versionId")
    return f'W/"{version}"' if version else ""


def entry_status(entry: Resource) -> int:
    code = str(entry.get("response", {}).get("status"))[:3]
    return int(code) if code.isdecimal() else 502


def id_in(url: str, kind: str) -> str:
    """The id in a reference or Location of that kind, whatever its base and version."""
    found = re.search(rf"(?:^|/){kind}/(?!\.+(?:/|$))([\w.-]+)(?:/_history/[^/]+)?$", url, re.ASCII)
    return found[1] if found else ""


def token(system: str, value: str) -> str:
    """A search value in which FHIR's own separators stay text."""
    return f"{system.translate(_ESCAPES)}|{value.translate(_ESCAPES)}"


def _origin_and_path(url: str) -> tuple[tuple[object, ...], str]:
    try:
        parts = parse_url(url)  # the parser that will make the connection
    except LocationParseError:
        raise PermanentError("a URL is malformed") from None
    return (parts.scheme, parts.auth, parts.host, parts.port or _PORTS.get(parts.scheme or "")), parts.path or ""


def _checked(reply: Reply, action: str) -> Reply:
    if reply.status >= 300:
        raise failure(reply.status, action, reply.json(), reply.retry_after)
    return reply


def _resource(reply: Reply) -> Resource:
    resource = reply.json()
    if "resourceType" not in resource:
        raise Unanswered(f"the FHIR server answered {reply.status} with something other than FHIR JSON")
    return resource


def _bundle(reply: Reply, action: str) -> Resource:
    if reply.status == 404 and "resourceType" not in reply.json():  # a gateway whose server has gone
        raise TransientError(f"no FHIR server answered {action} (404): check fhir_url")
    bundle = _resource(_checked(reply, action))
    if bundle["resourceType"] != "Bundle":
        raise Unanswered(f"the FHIR server did not answer {action} with a Bundle")
    return bundle
