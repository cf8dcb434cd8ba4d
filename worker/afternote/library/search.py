"""Turns pages into index terms and queries into clauses, and orders the hits, so that both back ends rank alike."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Protocol

import tantivy
from msgspec import Struct

from afternote.library.records import PageRecord

# Part of a library's version. Raise it when `terms` or `document` changes, so that indexes are made again.
INDEX_FORMAT = 3
FIELDS = ("title", "names", "text", "whole_title", "whole_names", "tags")

# OpenSearch refuses more than 1,024 clauses and 10,000 hits by default, and a term makes two clauses.
MAX_TERMS = 500
MAX_HITS = 10_000
# The back ends add scores in different orders, so pages that tie at the limit may come in either order.
SPARE_HITS = 10

_STOP_WORDS = "an and are as at be by for from has have in into is it of on or that the this to was were with"
# Possessives, and "a" as an article: it names something in "hepatitis A".
_NOISE = re.compile(r"['’][sS]\b|\ba(?= \w)|(?:^|(?<=[.:?!] ))A(?= \w)")

Document = dict[str, str]


class Query(Struct, frozen=True):
    text: str
    limit: int = 10
    names_only: bool = False  # search titles and synonyms, not summaries
    tags: tuple[tuple[str, float], ...] = ()  # each with the weight that it adds
    among: tuple[str, ...] = ()  # if any, only pages with one of these tags are hits


class Hit(Struct, frozen=True):
    url: str
    score: float  # BM25, as a share of the best hit's


class Clause(Struct, frozen=True):
    field: str
    term: str
    weight: float


class SearchPlan(Struct, frozen=True):
    """Asks for the `size` pages with the highest weighted sum of BM25 over the clauses, ties in order of URL."""

    clauses: tuple[Clause, ...]
    size: int
    among: tuple[str, ...] = ()


class BackEnd(Protocol):
    def ensure_index(self) -> None: ...

    def execute(self, plans: Sequence[SearchPlan]) -> list[list[Hit]]: ...


def search(back_end: BackEnd, queries: Sequence[Query]) -> list[list[Hit]]:
    plans = [_plan(query) for query in queries]
    needed = list(dict.fromkeys(plan for plan in plans if plan.clauses))
    found = dict(zip(needed, back_end.execute(needed), strict=True)) if needed else {}
    return [_ranked(found.get(plan, []))[: query.limit] for query, plan in zip(queries, plans, strict=True)]


def terms(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text)
    return _analyser().analyze(_NOISE.sub(" ", text).encode(errors="replace").decode())


def document(record: PageRecord, tags: Sequence[str] = ()) -> Document:
    """The URL, and each field's terms between spaces."""
    each_name = [terms(name) for name in (record.title, *record.synonyms)]
    title = each_name[0]
    names = list(dict.fromkeys(term for name in each_name for term in name))
    text = [*names, *terms(record.summary)]
    whole_names = dict.fromkeys(map(_whole, each_name))
    # Lucene leaves a page with an empty field out of that field's statistics, and tantivy does not.
    fields = (" ".join(found) or "_" for found in (title, names, text, [_whole(title)], whole_names, tags))
    return {"url": record.url, **dict(zip(FIELDS, fields, strict=True))}


def _whole(name: list[str]) -> str:
    """A name as one term, whatever the order of its words, so that a page of just that name comes first."""
    return "_".join(sorted(name))[:200]  # Lucene would split a term of over 255 characters


@cache
def _analyser() -> tantivy.TextAnalyzer:
    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        .filter(tantivy.Filter.remove_long(60))
        .filter(tantivy.Filter.lowercase())
        .filter(tantivy.Filter.ascii_fold())
        .filter(tantivy.Filter.custom_stopword(_STOP_WORDS.split()))
        .filter(tantivy.Filter.stemmer("english"))
        .build()
    )


def _plan(query: Query) -> SearchPlan:
    body = "names" if query.names_only else "text"
    # Among a few tagged pages the words only break ties, so one field is enough.
    fields = (body,) if query.among else ("title", body)
    found = terms(query.text) if query.limit > 0 else []
    counts = Counter(found).most_common(MAX_TERMS)
    clauses = [Clause(field, term, float(count)) for term, count in counts for field in fields]
    if found and not query.among:
        clauses += [Clause(field, _whole(found), 1.0) for field in ("whole_title", "whole_names")]
    clauses += [Clause("tags", tag, weight) for tag, weight in query.tags]
    return SearchPlan(tuple(clauses), min(query.limit + SPARE_HITS, MAX_HITS), query.among)


def _ranked(hits: Sequence[Hit]) -> list[Hit]:
    # Scores are made relative because BM25's constant factor differs between tantivy and OpenSearch's releases.
    best = max((hit.score for hit in hits), default=1.0) or 1.0
    shares = (Hit(hit.url, round(hit.score / best, 4)) for hit in hits)
    return sorted(shares, key=lambda hit: (-hit.score, hit.url))
