"""The search back end that needs no server: a tantivy index in the library's folder, which `Library` opens.

An index is written elsewhere and then renamed into place, so no search sees part of one.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import tantivy

from afternote.errors import TransientError
from afternote.library.search import FIELDS, Document, Hit, SearchPlan


class EmbeddedIndex:
    def __init__(self, path: Path, documents: Callable[[], list[Document]]) -> None:
        self._path = path
        self._documents = documents
        # By process id, because a forked child must neither use nor free its parent's.
        self._indexes: dict[int, tantivy.Index] = {}

    def ensure_index(self) -> None:
        if self._path.exists():
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._path.parent) as scratch:
            draft = Path(scratch, "index")
            _write(draft, self._documents())
            try:
                draft.rename(self._path)
            except OSError:
                if not self._path.exists():  # otherwise another process made the same index first
                    raise

    def execute(self, plans: Sequence[SearchPlan]) -> list[list[Hit]]:
        index = self._indexes.get(os.getpid()) or self._open()
        searcher, schema = index.searcher(), index.schema
        # Without a count tantivy skips through the postings, and then scores a few pages unlike OpenSearch.
        results = (searcher.search(_query(schema, plan), plan.size, count=True) for plan in plans)
        return [[Hit(searcher.doc(address)["url"][0], score) for score, address in found.hits] for found in results]

    def _open(self) -> tantivy.Index:
        try:
            self.ensure_index()
            index = tantivy.Index.open(str(self._path))
            index.config_reader("manual")
        except (OSError, ValueError) as error:
            raise TransientError(f"cannot open the search index; delete {self._path} to remake it: {error}") from None
        self._indexes[os.getpid()] = index
        return index


def _write(path: Path, documents: list[Document]) -> None:
    schema = tantivy.SchemaBuilder().add_text_field("url", stored=True, tokenizer_name="raw", index_option="basic")
    for field in FIELDS:
        schema.add_text_field(field, tokenizer_name="whitespace", index_option="freq")
    path.mkdir()
    # One thread keeps pages in order of URL, which is how ties are then broken.
    writer = tantivy.Index(schema.build(), str(path)).writer(num_threads=1)
    for document in documents:
        writer.add_document(tantivy.Document(**document))
    writer.commit()
    writer.wait_merging_threads()


def _query(schema: tantivy.Schema, plan: SearchPlan) -> tantivy.Query:
    def term(field: str, text: str, weight: float) -> tantivy.Query:
        return tantivy.Query.boost_query(tantivy.Query.term_query(schema, field, text, "freq"), weight)

    clauses = [(tantivy.Occur.Should, term(clause.field, clause.term, clause.weight)) for clause in plan.clauses]
    if plan.among:
        among = tantivy.Query.boolean_query([(tantivy.Occur.Should, term("tags", tag, 0)) for tag in plan.among])
        clauses.append((tantivy.Occur.Must, among))
    return tantivy.Query.boolean_query(clauses)
