"""The words that a model may store. They come from public text, which keeps a site's names and numbers out of it."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from afternote.language.compiler import load_lexicon
from afternote.language.crf import CrfWeights
from afternote.language.cues import CUES
from afternote.language.findings import ParsedNote
from afternote.language.spelling import near_words
from afternote.language.tokens import LINE, Tokenizer
from afternote.library import vocabulary
from afternote.library.store import Library
from afternote.linking.model import SHIPPED, load_model
from afternote.training.wikipedia import Article

LEAST_NOTES = 3  # a word in fewer notes teaches nothing


class PublicWords(Struct, frozen=True):
    keys: frozenset[str]
    lookalikes: list[str]  # real words that look like a misspelt term

    def usable(self, notes: Sequence[ParsedNote]) -> list[str]:
        spread = Counter(key for note in notes for key in set(note.keys))
        return sorted(key for key, found in spread.items() if found >= LEAST_NOTES and key in self.keys)

    def screen(self, crf: CrfWeights, usable: Sequence[str]) -> CrfWeights:
        """The CRF without the features that spell out any other word, or its ends."""
        words = set(usable)
        allowed = {"word": words, "before": words, "after": words}
        allowed |= {"prefix": {key[:3] for key in self.keys}, "suffix": {key[-3:] for key in self.keys}}
        allowed["suffix"] |= {key[-2:] + "s" for key in self.keys}
        features = ((name, *name.split("=", 1)) for name in crf.states)
        kept = [name for name, kind, value in features if kind not in allowed or value in allowed[kind]]
        return replace(crf, states={name: crf.states[name] for name in kept})


def public_words(library: Library, articles: Sequence[Article]) -> PublicWords:
    """From the library and the articles. With no articles, the shipped model's words stand in for theirs."""
    lexicon, tokenizer = load_lexicon(library), Tokenizer()
    texts = [f"{entry.title} {entry.summary}" for entry in library.records()]
    texts += [" ".join(part.text for part in article.paragraphs) for article in articles]
    spread = Counter(key for text in texts for key in set(tokenizer.phrase(text)))
    terms = {key for one in vocabulary.definitions() for term in one.terms for key in tokenizer.phrase(term.text)}
    keys = {key for key in (*spread, *terms, *CUES, LINE) if not re.search(r"\d{3}|\d[/:]\d", key)}
    near = ((word, near_words(word, lexicon)) for word in spread)
    lookalikes = {word for word, found in near if found and spread[word] > spread[found[0]] / 50}
    if not articles:
        shipped = load_model(SHIPPED)[0]
        keys.update(shipped.evidence.wording.words)
        lookalikes.update(shipped.real_words)
    return PublicWords(frozenset(keys), sorted(lookalikes))
