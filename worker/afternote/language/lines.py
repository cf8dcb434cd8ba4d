"""A note's lines as they were sent: the kind of each, which are template text, and where each token came from.

`Parser` makes a `Lines` for each note. Tokens are shared between notes and keep no place, so an offset is worked out
only when it is asked for.
"""

import re
from bisect import bisect
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from itertools import accumulate

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language.tokens import LINE, Token

_IGNORED = "[\x00\u200b\u00ad\ufeff®™\u0300-\u036f]*"


class LineKind(StrEnum):
    ASSESSMENT = "assessment"  # the clinician's diagnoses, plan, orders, procedure done and hospital course
    NARRATIVE = "narrative"  # other text about this patient now
    HISTORY = "history"  # old problem lists; past, family and social history; allergies
    MEDICINES = "medicines"
    LEGEND = "legend"  # reference ranges, interpretive comments, guideline text, keys to a score
    QUESTIONNAIRE = "questionnaire"  # screens, risk scores and criteria
    CHECKLIST = "checklist"  # tick boxes, quality measures, health maintenance
    GOAL = "goal"  # a care plan's problems, goals and interventions
    REPORT = "report"  # imported imaging, ECG and pathology
    INSTRUCTIONS = "instructions"  # pasted handouts, precautions and consent wording
    TABLE = "table"  # rows of results and vital signs
    ADMIN = "admin"  # banners, signatures, attestations and disclaimers


KINDS = list(LineKind)
WRITTEN = frozenset(map(LineKind, ("assessment", "narrative", "history", "medicines")))
# These are the same for every patient, whatever they name.
BOILERPLATE = frozenset(map(LineKind, ("legend", "questionnaire", "checklist", "goal", "instructions", "admin")))


class Frequency(IntEnum):
    """How often a line occurs in the notes of its site."""

    UNKNOWN = 0  # the site has no counts yet
    RARE = 1
    COMMON = 2  # but short, and among varying neighbours, as a common diagnosis is
    FIXED = 3  # common, and long or mostly beside the same line
    STOCK = 4  # fixed, and in the notes of a large share of patients


class Block(IntEnum):
    """A run of lines whose kind is sure enough to end a section."""

    IMPORTED = 1  # the record system put it there
    ASSESSMENT = 2
    WRITTEN = 3  # the clinician's other text


class Lines(Struct, frozen=True):
    text: str
    texts: list[str]  # `text.splitlines()`
    probabilities: NDArray[np.float32]  # a row for each line, and a column for each of `KINDS`
    written: NDArray[np.float32]  # the log-odds that a clinician wrote the line, by its own words alone
    frequencies: NDArray[np.uint8]
    kinds: list[LineKind]  # the likeliest
    template: list[bool]
    read: Sequence[int]  # the numbers of the lines that were tokenised: all but template text that can change nothing
    starts: list[int]  # the first token of each of those

    @property
    def text_read(self) -> str:
        """Without the lines that were skipped."""
        return self.text if len(self.read) == len(self.texts) else "\n".join(map(self.texts.__getitem__, self.read))

    def line_of(self, token: int) -> int:
        return self.read[bisect(self.starts, token) - 1]

    def span(self, tokens: list[Token], start: int, end: int) -> tuple[int, int]:
        """The offsets in `text` of the tokens from `start` up to `end`."""
        if start >= end:
            return 0, 0
        edges = self._edges()
        first = self._offsets(tokens, start, edges)[0]
        return first, max(first, self._offsets(tokens, end - 1, edges)[1])

    def spans(self, tokens: list[Token]) -> list[tuple[int, int]]:
        """The offsets of every token, which is quicker than asking for many one by one."""
        edges, ends = self._edges(), [*self.starts[1:], len(tokens)]
        spans = []
        for number, start, end in zip(self.read, self.starts, ends, strict=True):
            spans += _align(self.text, edges[number], edges[number + 1], tokens[start:end])
        return spans

    def template_spans(self) -> list[tuple[int, int]]:
        edges = self._edges()
        return [(edges[number], edges[number + 1]) for number, template in enumerate(self.template) if template]

    def _edges(self) -> list[int]:
        return list(accumulate(map(len, self.text.splitlines(keepends=True) or [""]), initial=0))

    def _offsets(self, tokens: list[Token], token: int, edges: list[int]) -> tuple[int, int]:
        place = bisect(self.starts, token) - 1
        number = self.read[place]
        return _align(self.text, edges[number], edges[number + 1], tokens[self.starts[place] : token + 1])[-1]


def latest(marked: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row, the last marked one up to it, or 0."""
    return np.maximum.accumulate(np.arange(len(marked)) * marked)


def _align(text: str, at: int, end: int, tokens: list[Token]) -> list[tuple[int, int]]:
    """A token that the reader added, such as a tick's answer or the bar for a tab, gets an empty span."""
    spans = []
    for token in tokens:
        word = token.text
        start = text.find(word, at, end) if token.key != LINE else -1
        if start >= 0 and (start - at < 2 or not any(map(str.isalnum, text[at:start]))):
            at = start + len(word)
        elif token.key != LINE and (found := _loosely(word).match(text, at, end)):
            start, at = found.span(1)
        else:
            start = at
        spans.append((start, at))
    return spans


def _loosely(word: str) -> re.Pattern[str]:
    """A token with the quotes, dashes and invisible characters that the tokenizer made uniform, or after a tick."""
    characters = (char if char.isascii() and char.isalnum() else r"\S" for char in word)
    tick = r"(?:[xX][\W_]+)??" if word.isalnum() else ""
    return re.compile(rf"[\W_]*?{tick}({_IGNORED.join(characters)})" if word != "|" else r"\s*?(\t)")
