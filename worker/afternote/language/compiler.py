"""Compiles a library's lexicon, and keeps it in the library's folder. The linker and the trainer load it from here."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from afternote.language import spelling, words
from afternote.language.builder import LexiconBuilder
from afternote.language.lexicon import Lexicon, Listing
from afternote.library.records import SITE, Descriptor, PageRecord
from afternote.library.store import Library
from afternote.library.summaries import first_sentence
from afternote.library.vocabulary import Vocabulary


def load_lexicon(library: Library) -> Lexicon:
    """The library's lexicon, compiled on first use."""
    file = library.folder / f"lexicon-{recipe()}.msgpack"
    if not file.exists():
        lexicon = compile_lexicon(library.vocabulary(), library.records(), library.descriptors())
        with tempfile.NamedTemporaryFile(dir=library.folder, delete=False) as partial:
            partial.write(msgspec.msgpack.encode(lexicon))
        Path(partial.name).chmod(0o644)
        Path(partial.name).replace(file)
    return msgspec.msgpack.decode(file.read_bytes(), type=Lexicon)


@cache
def recipe() -> str:
    """A digest of the code and rules that a lexicon is compiled by."""
    here = Path(__file__).parent
    modules = ("builder", "compiler", "lexicon", "spelling", "titles", "tokens", "words")
    sources = [*(here / f"{name}.py" for name in modules), *sorted(here.glob("catalogue/*.py"))]
    sources += [words.DATA / name for name in ("words.txt", "titles.toml", "marks.toml", "lay_names.txt")]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def compile_lexicon(
    vocabulary: Vocabulary, records: Sequence[PageRecord], descriptors: Sequence[Descriptor]
) -> Lexicon:
    builder = LexiconBuilder()
    builder.add_vocabulary(vocabulary)
    spellings = defaultdict(list)
    for word in sorted(builder.words):
        spellings[spelling.ends(word)].append(word)
    medlineplus = [record for record in records if record.url.startswith(SITE)]
    builder.add_pages(medlineplus)
    builder.add_mesh(descriptors, medlineplus)
    builder.drop_untyped()
    pages = {record.url: _listing(record) for record in records}
    own = [record for record in records if not record.url.startswith(SITE)]
    lexicon = Lexicon(
        builder.concepts, builder.terms, builder.abbreviations, pages, frozenset(builder.words), spellings
    )
    if own or vocabulary.overlay:
        from afternote.language.catalogue.site import with_site

        return with_site(lexicon, builder, own, vocabulary.overlay)
    return lexicon


def _listing(record: PageRecord) -> Listing:
    summary = first_sentence(record.summary) if record.is_topic else ""
    return Listing(record.title, record.spanish, summary, record.spanish_summary)
