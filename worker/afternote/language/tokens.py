"""Splits text into tokens, for `Parser` and for every table of phrases, so that both get the same word keys.

The tokens of each run of characters between spaces are cached.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd
from sys import intern

from msgspec import Struct

from afternote.language import words
from afternote.language.layout import continuations, wrap_width
from afternote.language.ticks import with_answers
from afternote.language.trie import VALUE, Trie

LINE = "¶"  # the key of a line break
STOP = "."
WEAK_STOP = "<.>"  # after "b.i.d" or "Dr": it ends a sentence only before a capitalised word
DOUBT = "¿"  # the key of the question mark in "?UTI"
LONGEST_LINE = 400  # tokens
REMEMBERED, LONGEST_REMEMBERED = 100_000, 40

_PIECE = re.compile(
    r"""(?ix)
    (?P<dotted>(?:[a-z]\.){1,3}[a-z](?![a-z]))
    | \.{3,} | _{3,} | \([-+]\) | ^[-+]ve\b | -> | \b2/2\b
    | \b(?:[srhcpadfy]/[powctu](?:'d|ed)?|w/[ou]?)(?![a-z])
    | \bx-?\ ?rays?\b
    | \b(?-i:[A-Z]\d[\dA]\.\d[\dA-Z]{0,3})\b
    | \d+(?:[.,:/]\d+)+
    | [^\W_]+(?:'[a-z]{1,2}\b)?
    | \S
    """
)
_UNIFORM = str.maketrans(
    {"’": "'", "‘": "'", "`": "'", "–": "-", "‐": "-", "‑": "-", "−": "-", "—": " — "}  # noqa: RUF001
    | dict.fromkeys("\x00\u200b\u00ad\ufeff®™")
)
_CELL_GAP = re.compile(r"\t(?<=\w\w\t)\t*(?=\w)")
_SILENT = frozenset("\"“”*_'")
_JOINED_NOT = {"can't": "can", "cant": "can", "won't": "will"} | {
    verb + ending: verb
    for verb in ("do", "does", "did", "is", "was", "are", "were", "has", "have", "had", "could", "would", "should")
    for ending in ("n't", "nt")
}
_SPECIAL = words.SHORTENED.union(_JOINED_NOT)


class Token(Struct, frozen=True, eq=False, gc=False):
    """A word or mark. One object is shared by all its occurrences, so it has no position."""

    text: str
    key: str
    trail: str  # the space or hyphen after it
    terms: Trie | None  # the lexicon's terms that start with it
    ends_term: bool  # it may be a term by itself


class Tokenizer(dict[str, tuple[Token, ...]]):
    def __init__(self, terms: Trie | None = None, respell: Callable[[str], str] = str) -> None:
        self._terms, self._respell = terms or {}, respell
        self._tokens: dict[tuple[str, ...], Token] = {}

    def __missing__(self, chunk: str) -> tuple[Token, ...]:
        if len(self) >= REMEMBERED or len(self._tokens) >= REMEMBERED:
            self.clear()
            self._tokens.clear()
        known = self._tokens.get
        tokens = tuple([known(piece) or self._new(piece) for piece in _split(chunk)])
        if len(chunk) < LONGEST_REMEMBERED:
            self[chunk] = tokens
        return tokens

    def _new(self, piece: tuple[str, ...]) -> Token:
        text, key, trail = piece
        key = intern(self._respell(key) if len(key) > 6 else key)
        terms = self._terms.get(key)
        token = Token(text, key, trail, terms, terms is not None and VALUE in terms)
        if len(text) < LONGEST_REMEMBERED:
            self._tokens[piece] = token
        return token

    def lines(self, lines: list[str], numbers: Sequence[int]) -> tuple[list[Token], list[int]]:
        """The tokens of the lines with these numbers, which end in a line break, and where each line's tokens start."""
        width = wrap_width(lines)
        lines = lines if len(numbers) == len(lines) else [lines[number] for number in numbers]
        text = with_answers("\n".join(lines).replace(LINE, " ") + "\n")
        lines = list(map(str.rstrip, (_CELL_GAP.sub(" | ", text) if "\t" in text else text).split("\n")))[: len(lines)]
        tokens: list[Token] = []
        starts: list[int] = []
        of_chunk, line_break = self.__getitem__, self[LINE]
        for line, joins in zip(lines, continuations(lines, numbers, width), strict=True):
            if starts and not joins and not (line and self._ends_term(tokens, line)):
                tokens += line_break
            starts.append(len(tokens))
            reduce(iadd, map(of_chunk, line.split()), tokens)
        tokens += line_break
        return tokens, starts

    def _ends_term(self, tokens: list[Token], line: str) -> bool:
        """Whether a line carries on the term that the last one ended in, as in a narrow column.

        One with a capital may be a list's next item, so the term must be unfinished without it.
        """
        tail = tokens[-3:]
        while tail:
            rest = tail.pop(0).terms
            for token in tail:
                rest = rest and rest.get(token.key)
            if rest and (first := self[word := line.split(None, 1)[0]]) and first[0].key in rest:
                return word[0].islower() or not (VALUE in rest or tokens[-1].ends_term or ":" in line)
        return False

    def phrase(self, text: str) -> list[str]:
        return [token.key for chunk in text.split() for token in self[chunk]]


def line_end(keys: list[str], start: int) -> int:
    """The place of the next line break. An endless line is cut short, so that many calls on it take linear time."""
    try:
        return keys.index(LINE, start, start + LONGEST_LINE)
    except ValueError:
        return start + LONGEST_LINE


def render(tokens: list[Token]) -> str:
    return "".join([token.text + token.trail for token in tokens]).strip()


def _split(chunk: str) -> Sequence[tuple[str, ...]]:
    """The text, key and trail of each token."""
    word, mark = (chunk[:-1], chunk[-1]) if chunk[-1] in ".,:;" else (chunk, "")
    if word.isalnum() and word.isascii() and word.lower() not in _SPECIAL:
        key = words.key(word)
        return ((word, key, ""), (mark, mark, " ")) if mark else ((word, key, " "),)
    return [("\n", LINE, "")] if chunk == LINE else list(map(tuple, _split_by_pattern(chunk)))


def _split_by_pattern(chunk: str) -> list[list[str]]:
    if not chunk.isascii() or "`" in chunk or "\x00" in chunk:
        chunk = chunk.translate(_UNIFORM)
    pieces: list[list[str]] = []
    dotted = False
    for match in _PIECE.finditer(chunk):
        text, inner = match[0], match.end() < len(chunk)
        if pieces and (text in _SILENT or (text == "-" and inner and chunk[match.end()].isalnum())):
            pieces[-1][2] += text
        elif text.startswith(("...", "___")):
            pieces.append([text, "…" if text[0] == STOP else "___", ""])
        elif text.lower() in _JOINED_NOT:
            pieces += [[text, words.key(_JOINED_NOT[text.lower()]), ""], ["", "not", ""]]
        elif text == STOP and pieces and (dotted or pieces[-1][0].lower() in words.SHORTENED):
            pieces.append([text, WEAK_STOP, ""])
        elif text in "?¿" and inner and match.start() <= 1 and not chunk[: match.start()].isalnum():
            pieces.append([text, DOUBT, ""])
        elif text not in _SILENT or chunk == "*":
            dotted = match.lastgroup == "dotted"
            pieces.append([text, words.key(text.replace(".", "") if dotted else _unhyphenated(text)), ""])
    if pieces:
        pieces[-1][2] += " "
    return pieces


def _unhyphenated(text: str) -> str:
    return text.replace("-", "") if text[0] in "xX" else text
