"""The search back end on OpenSearch, which `Library` opens if `opensearch_url` is set.

Each library version has an index, made by the first process that needs it. Every failure is a TransientError.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any
from uuid import uuid4

from opensearchpy import OpenSearch, exceptions

from afternote.errors import TransientError
from afternote.library.records import SITE, PageRecord
from afternote.library.search import FIELDS, Document, Hit, Query, SearchPlan, document, search
from afternote.settings.library import LibrarySettings

LOAD_SECONDS = 300
LOAD_CHUNK = 1000
# The security plugin counts `_bulk` and `_msearch` as cluster actions, so rights to the indexes are not enough.
_FORBIDDEN = (
    "OpenSearch forbade a request; the login needs cluster_composite_ops and cluster_monitor on the cluster,"
    " and indices_all on the indexes that begin with opensearch_index_prefix"
)

# The client logs requests and replies, which hold the words of notes.
for _name in ("opensearch", "opensearchpy.trace"):
    logging.getLogger(_name).disabled = True

_INDEX = {
    # One shard, because BM25's statistics are kept by shard.
    "settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"},
    "mappings": {
        "dynamic": "strict",
        "properties": {
            "url": {"type": "keyword"},
            **{field: {"type": "text", "analyzer": "whitespace", "index_options": "freqs"} for field in FIELDS},
        },
    },
}


class OpenSearchIndex:
    """Searches go through an alias that is added only once every page is in, so none sees part of a library."""

    def __init__(self, settings: LibrarySettings, version: str, documents: Callable[[], list[Document]]) -> None:
        self._settings = settings
        self._documents = documents
        self._name = _index_name(settings, version)
        self._alias = f"{self._name}-ready"
        self._clients: dict[int, OpenSearch] = {}  # by process id: a forked child must not share its parent's sockets
        self._sent = 0  # a search that runs out of time while loading pages leaves the rest to the next

    def ensure_index(self) -> None:
        time_left = _countdown(LOAD_SECONDS)
        with _as_transient():
            if not self._client().indices.exists_alias(name=self._alias):
                self._load(time_left)

    def execute(self, plans: Sequence[SearchPlan]) -> list[list[Hit]]:
        body = [line for plan in plans for line in ({"index": self._alias}, _request(plan))]
        time_left = _countdown(self._settings.opensearch_timeout)
        with _as_transient():
            replies = self._client().msearch(body=body, request_timeout=time_left())["responses"]
            if any(reply.get("status") == 404 for reply in replies):
                self._load(time_left)
                replies = self._client().msearch(body=body, request_timeout=time_left())["responses"]
            return [_hits(reply) for _, reply in zip(plans, replies, strict=True)]

    def _client(self) -> OpenSearch:
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = _connect(self._settings)
        return self._clients[os.getpid()]

    def _load(self, time_left: Callable[[], float]) -> None:
        """Each step may be repeated, so any number of workers can do this at once, or finish for one that died."""
        client, loading, records = self._client(), f"{self._name}-loading", self._documents()
        try:
            body = {**_INDEX, "aliases": {loading: {}}}
            client.indices.create(index=self._name, body=body, request_timeout=time_left())
            self._sent = 0
        except exceptions.RequestError as error:
            if error.error != "resource_already_exists_exception":
                raise
        for start in range(self._sent, len(records), LOAD_CHUNK):
            lines = [line for record in records[start : start + LOAD_CHUNK] for line in _creation(record)]
            # `require_alias` stops a write from making an index with no mappings if ours has just been deleted.
            client.bulk(body=lines, index=loading, require_alias=True, request_timeout=time_left())
            self._sent = start + LOAD_CHUNK
        client.indices.refresh(index=self._name, request_timeout=time_left())
        if client.count(index=self._name, request_timeout=time_left())["count"] != len(records):
            self._sent = 0
            raise TransientError("OpenSearch did not store every page; check its disk space and the login's rights")
        client.indices.put_alias(index=self._name, name=self._alias, request_timeout=time_left())


def check_connection(settings: LibrarySettings) -> str:
    """The server's version and health, in words. Raises TransientError with what to fix.

    It also fills, searches and deletes an index of one page, which takes every right that a library needs.
    """
    with _as_transient(), _connect(settings) as client:
        version, health = client.info()["version"]["number"], client.cluster.health()["status"]
    trial = f"check-{uuid4().hex}"
    index = OpenSearchIndex(settings, trial, lambda: [document(PageRecord(SITE, "MedlinePlus"))])
    try:
        index.ensure_index()
        search(index, [Query("MedlinePlus")])
    finally:
        drop_index(settings, trial)
    return f"OpenSearch {version}, status {health}"


def drop_index(settings: LibrarySettings, version: str) -> None:
    with _as_transient(), _connect(settings) as client:
        # By name, since a cluster may refuse to delete by pattern.
        for name in client.indices.get_settings(index=f"{_index_name(settings, version)}*"):
            client.indices.delete(index=name, ignore_unavailable=True)


def _index_name(settings: LibrarySettings, version: str) -> str:
    return f"{settings.opensearch_index_prefix}-{version}"


def _connect(settings: LibrarySettings) -> OpenSearch:
    password, ca_file = settings.opensearch_password, settings.opensearch_ca_file
    return OpenSearch(
        settings.opensearch_url,
        http_auth=(settings.opensearch_username, password.get_secret_value()) if password else None,
        ca_certs=str(ca_file) if ca_file else None,
        timeout=settings.opensearch_timeout,
        max_retries=0,
    )


def _countdown(seconds: float) -> Callable[[], float]:
    deadline = time.monotonic() + seconds

    def time_left() -> float:
        if (left := deadline - time.monotonic()) <= 0:
            raise TransientError("OpenSearch is still taking in the library's pages")
        return left

    return time_left


def _creation(page: Document) -> tuple[dict[str, Any], Document]:
    # A page is never overwritten, since the deleted copy would still count in BM25's statistics.
    return {"create": {"_id": sha256(page["url"].encode()).hexdigest()}}, page


def _request(plan: SearchPlan) -> dict[str, Any]:
    clauses = [{"term": {clause.field: {"value": clause.term, "boost": clause.weight}}} for clause in plan.clauses]
    return {
        "query": {"bool": {"should": clauses, "filter": [{"terms": {"tags": plan.among}}] if plan.among else []}},
        "size": plan.size,
        "sort": ["_score", "url"],
        "stored_fields": "_none_",
        "track_total_hits": False,
    }


def _hits(reply: dict[str, Any]) -> list[Hit]:
    if "error" in reply:
        raise _failure(reply.get("status"), reply["error"].get("type"))
    if reply["timed_out"] or reply["_shards"]["successful"] < reply["_shards"]["total"]:
        raise TransientError("OpenSearch gave only part of an answer; check its health")
    return [Hit(url=hit["sort"][1], score=hit["sort"][0]) for hit in reply["hits"]["hits"]]


def _failure(status: object, kind: object) -> TransientError:
    if status == 403:
        return TransientError(_FORBIDDEN)
    # Only the name of the error is given, because the server's reason may quote the query.
    named = f" ({kind})" if isinstance(kind, str) and kind.isidentifier() and kind.endswith("_exception") else ""
    return TransientError(f"OpenSearch answered {status}{named}; see its log")


@contextmanager
def _as_transient() -> Iterator[None]:
    """Turns every failure into a TransientError, even a wrong password, so that notes wait until it is fixed."""
    try:
        yield
    except exceptions.SSLError:
        raise TransientError("no TLS connection to OpenSearch; check opensearch_url and opensearch_ca_file") from None
    except exceptions.ConnectionTimeout:
        raise TransientError("OpenSearch did not answer in time; check its load, or raise opensearch_timeout") from None
    except exceptions.ConnectionError:
        raise TransientError("OpenSearch does not answer; check that it runs at opensearch_url") from None
    except exceptions.AuthenticationException:
        raise TransientError("OpenSearch refused the login; check opensearch_username and its password") from None
    except exceptions.AuthorizationException:
        raise TransientError(_FORBIDDEN) from None
    except exceptions.TransportError as error:
        raise _failure(error.status_code, error.error) from None
    except exceptions.ImproperlyConfigured as error:
        raise TransientError(f"cannot connect to OpenSearch: {error}") from None
    except (exceptions.OpenSearchException, AttributeError, LookupError, TypeError, ValueError):
        raise TransientError("the server at opensearch_url does not answer as OpenSearch does") from None
