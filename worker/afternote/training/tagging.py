"""The key-concept CRF's training sentences, labelled from notes' phrases or from Wikipedia's links."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from msgspec import Struct

from afternote.language.crf import KEY, OTHER, by_sentence, sentence_features
from afternote.language.findings import ParsedNote
from afternote.language.lexicon import Listing
from afternote.language.parser import Parser
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.library.records import SITE
from afternote.training.corpus import LabelledNote
from afternote.training.wikipedia import Article


class Instance(Struct, frozen=True, gc=False):
    """One sentence, as CRFsuite takes it."""

    features: list[list[str]]
    labels: list[str]


def note_instances(note: ParsedNote, phrases: Iterable[str], parser: Parser) -> list[Instance]:
    """Every occurrence of one of the phrases is a key concept."""
    return _instances(note, occurrences(note, phrases, parser))


def occurrences(note: ParsedNote, phrases: Iterable[str], parser: Parser) -> set[int]:
    """The places of the tokens that belong to one of the phrases."""
    return _occurrences(note.keys, _as_trie(map(parser.tokenizer.phrase, phrases)))


def title_phrases(note: LabelledNote, pages: Mapping[str, Listing]) -> list[str]:
    """The paper's labels: the titles of the note's relevant pages."""
    urls = (page if "://" in page else SITE + page for need in note.needs for page in need.pages)
    return [pages[url].title for url in urls if url in pages]


def paper_articles(articles: Sequence[Article], count: int) -> list[Article]:
    """The paper took the Diabetes category. Articles that speak most of diabetes make up the number."""

    def closeness(article: Article) -> tuple[bool, int]:
        in_category = any("diabet" in category.lower() for category in article.categories)
        return in_category, sum(paragraph.text.lower().count("diabet") for paragraph in article.paragraphs)

    return sorted(articles, key=closeness, reverse=True)[:count]


def article_instances(article: Article, parser: Parser, spread: bool = False) -> list[Instance]:
    """Wikipedia links a term only once. With `spread`, its later mentions are key concepts too."""
    instances, linked = [], []
    for paragraph in article.paragraphs:
        note = parser.parse(paragraph.text)
        marked = _linked_tokens(note, paragraph.text, paragraph.links)
        if spread:
            linked += [parser.tokenizer.phrase(paragraph.text[start:end]) for start, end in paragraph.links]
            marked |= _occurrences(note.keys, _as_trie(linked))
        instances += _instances(note, marked)
    return instances


def _linked_tokens(note: ParsedNote, text: str, links: Sequence[tuple[int, int]]) -> set[int]:
    """Tokens keep no offsets, but they keep every letter and digit, so counting those lines the two up."""
    before = [0, *accumulate(map(str.isalnum, text))]
    linked = {place for start, end in links for place in range(before[start], before[end])}
    starts = accumulate((sum(map(str.isalnum, token.text)) for token in note.tokens), initial=0)
    places = zip(note.tokens, starts, strict=False)
    return {index for index, (token, start) in enumerate(places) if start in linked and token.text[:1].isalnum()}


def _as_trie(phrases: Iterable[list[str]]) -> Trie:
    trie: Trie = {}
    for keys in phrases:
        if keys:
            node_for(trie, keys)[VALUE] = True
    return trie


def _occurrences(keys: list[str], phrases: Trie) -> set[int]:
    starts = (start for start, key in enumerate(keys) if key in phrases)
    return {index for start in starts for index in range(start, longest(phrases, keys, start)[0])}


def _instances(note: ParsedNote, marked: set[int]) -> list[Instance]:
    return [
        Instance(
            sentence_features(note, sentence, findings),
            [KEY if index in marked else OTHER for index in range(sentence.start, sentence.end)],
        )
        for sentence, findings in by_sentence(note)
    ]
