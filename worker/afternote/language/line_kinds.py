"""The CRF over lines that gives each the probability of each `LineKind`: its features, and inference in NumPy.

`Parser` calls `LineTagger`, and training gives CRFsuite the same features through `line_features`. Each kind has two
labels, for the line that begins a block and for the rest, so that a block tends to end where a heading or gap is.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, pairwise, product, repeat
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language import words
from afternote.language.lexicon import Lexicon, unpack
from afternote.language.lines import KINDS, Frequency
from afternote.language.sections import section_named
from afternote.language.tokens import REMEMBERED
from afternote.language.trie import VALUE

Key = TypeVar("Key")
Scores = NDArray[np.float32]
Form = tuple[int, int, bool, int, bool]

LABELS = [f"{place}-{kind}" for place in ("begins", "continues") for kind in KINDS]
MOST_WORDS = 28  # of a line; its kind shows by then
LONGEST_HEAD = 60  # characters before a colon, or of a whole line, that may be a heading
LONGEST_REMEMBERED = 1000

_FOLD_DIGITS = bytes.maketrans(b"0123456789", b"1111111111")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[^\W\d_]+")
_SHAPES = ((re.compile(r"[a-z]+"), "x"), (re.compile(r"[A-Z]"), "X"), (re.compile(r"(.)\1+"), r"\1"))


class LineWeights(Struct, frozen=True):
    features: list[str]
    states: bytes  # little-endian float16, by feature and label
    transitions: list[list[float]]


NO_WEIGHTS = LineWeights([], b"", [[0.0] * len(LABELS)] * len(LABELS))  # under which no line is template


def fold(lines: Sequence[str]) -> list[bytes]:
    """The lines with every digit made 1, under which a line is remembered."""
    return "\n".join(lines).encode(errors="replace").translate(_FOLD_DIGITS).split(b"\n")


def has_words(line: str) -> bool:
    """Other lines are left out of the chain, and count as a gap."""
    return _LETTER.search(line) is not None


def line_features(line: str, lexicon: Lexicon) -> dict[str, float]:
    """What CRFsuite is given for a folded line. `LineTagger` adds up the same weights without building the names."""
    chunks, head, form = _parts(line)
    features = Counter(name for chunk in chunks for name in _word_features("", lexicon, chunk))
    ends = (*_word_features("first:", lexicon, chunks[0]), *_word_features("last:", lexicon, chunks[-1]))
    whole = Counter((*ends, *_head_features(head), *_form_features(form)))
    return {name: count * len(chunks) ** -0.5 for name, count in features.items()} | dict(whole)


def context_features(after_gap: int, before: int, frequency: int) -> list[str]:
    """From what precedes a line, and how frequent it and the line before it are at the site."""
    counted = [f"frequency={frequency}", f"frequencies={before},{frequency}"] if frequency else []
    return [f"gap={after_gap}", *counted]


def _parts(line: str) -> tuple[list[str], str, Form]:
    chunks, text = line.split(None, MOST_WORDS)[:MOST_WORDS], line.strip()
    head, colon, rest = text.partition(":")
    columns = "  " in text or "\t" in text or "|" in text
    form = (len(text).bit_length(), line[0].isspace(), columns, min(text.count(":"), 3), "?" in text)
    return chunks, head + colon + "…" * bool(rest) if len(head) <= LONGEST_HEAD else "", form


def _word_features(role: str, lexicon: Lexicon, chunk: str) -> list[str]:
    word = found[0] if (found := _WORD.search(chunk)) else ""
    features = [f"{role}shape={_shape(chunk)}"]
    if word:
        key = words.key(word)
        features.append(f"{role}word={key[:7]}")
        if (meaning := lexicon.terms.get(key, {}).get(VALUE)) is not None:
            features.append(f"{role}type={lexicon.concepts[unpack(meaning)[0]].type}")
    return features


def _shape(chunk: str) -> str:
    if chunk.isalpha():
        return "x" if chunk.islower() else "X" if chunk.isupper() else "Xx"
    for pattern, replacement in _SHAPES:
        chunk = pattern.sub(replacement, chunk)
    return chunk if len(chunk) <= 4 else f"{chunk[:2]}…{chunk[-1]}"


def _head_features(head: str) -> list[str]:
    """Of the words before a colon, or of a short line. The rest of the line is shown as an ellipsis."""
    name, colon, rest = head.partition(":")
    keys = [words.key(word) for word in _WORD.findall(name)]
    titled = name[:1].isupper() and not name.endswith(".") and len(keys) < 9
    features = [f"head={titled},{colon}{rest}"]
    if titled or colon:
        features += [f"head:word={key[:7]}" for key in keys]
        if section := section_named(name):
            features += [f"head:section={section.name}", f"head:section={section.name},{bool(rest)}", "head:section"]
    return features


def _form_features(form: Form) -> list[str]:
    length, indented, columns, colons, asks = form
    return [
        "bias",
        f"length={length}",
        f"indented={indented}",
        f"columns={columns}",
        f"colons={colons}",
        f"asks={asks}",
    ]


class _Rows(dict[Key, bytes], Generic[Key]):
    """The rows of the weights of a key's features, packed. Row 0 is zeros, and stands in for none."""

    def __init__(self, rows: dict[str, int], features: Callable[[Key], list[str]]) -> None:
        self._rows, self._features = rows, features

    def __missing__(self, key: Key) -> bytes:
        if len(self) >= REMEMBERED:
            self.clear()
        packed = array("I", list(filter(None, map(self._rows.get, self._features(key)))) or [0]).tobytes()
        if not isinstance(key, str) or len(key) <= 2 * LONGEST_HEAD:
            self[key] = packed
        return packed


class LineTagger:
    def __init__(self, weights: LineWeights, lexicon: Lexicon) -> None:
        rows = {name: row for row, name in enumerate(weights.features, 1)}
        states = np.frombuffer(bytes(2 * len(LABELS)) + weights.states, "<f2")
        self._states = states.reshape(-1, len(LABELS)).astype(np.float32)
        moves = np.exp(np.array(weights.transitions, np.float32))
        self._moves = np.stack((moves, moves.T))
        self._word = _Rows[str](rows, lambda chunk: _word_features("", lexicon, chunk))
        self._first = _Rows[str](rows, lambda chunk: _word_features("first:", lexicon, chunk))
        self._last = _Rows[str](rows, lambda chunk: _word_features("last:", lexicon, chunk))
        self._head, self._form = _Rows(rows, _head_features), _Rows(rows, _form_features)
        contexts = _Rows[tuple[int, ...]](rows, lambda context: context_features(*context))
        every = product(range(2), range(len(Frequency)), range(len(Frequency)))
        self._contexts = self._sums([contexts[each] for each in every]).reshape(2, len(Frequency), len(Frequency), -1)
        self._known: dict[bytes, bytes] = {}  # a folded line's packed scores; empty if it has no words

    def tag(self, folded: list[bytes], lengths: Sequence[int], frequencies: NDArray[np.uint8]) -> Scores:
        """For the lines of several notes end to end, of which `lengths` has the numbers. A gap's row is zeros."""
        packed = self._scores(folded)
        worded = np.flatnonzero(np.fromiter(map(bool, packed), np.bool_, len(packed)))
        probabilities = np.zeros((len(folded), len(KINDS)), np.float32)
        if len(worded):
            note = np.cumsum(lengths).searchsorted(worded, "right")
            opens = np.diff(note, prepend=-1) > 0
            after_gap = opens | (np.diff(worded, prepend=-1) > 1)
            frequency = frequencies[worded]
            context = self._contexts[after_gap.astype(np.intp), np.roll(frequency, 1) * ~opens, frequency]
            scores = np.frombuffer(b"".join(packed), np.float32).reshape(context.shape) + context
            labels = _marginals(np.exp(scores.clip(-30, 30)), np.bincount(note), self._moves)
            probabilities[worded] = labels[:, : len(KINDS)] + labels[:, len(KINDS) :]
        return probabilities

    def _scores(self, folded: list[bytes]) -> list[bytes]:
        known = self._known
        if len(known) >= REMEMBERED:
            known.clear()
        new = list(set(folded).difference(known))
        texts = [line.decode() for line in new]
        worded = list(map(has_words, texts))
        known.update(zip(new, repeat(b"")))
        known.update(zip(compress(new, worded), self._score_new(list(compress(texts, worded))), strict=True))
        packed = list(map(known.__getitem__, folded))
        for line in new:
            if len(line) > LONGEST_REMEMBERED:
                del known[line]
        return packed

    def _score_new(self, lines: list[str]) -> Iterator[bytes]:
        word, first, last, heads, forms = self._word.__getitem__, self._first, self._last, self._head, self._form
        rows: list[bytes] = []
        sizes = []
        for line in lines:
            chunks, head, form = _parts(line)
            rows += (b"".join(map(word, chunks)), first[chunks[0]] + last[chunks[-1]] + heads[head] + forms[form])
            sizes.append(len(chunks))
        sums = self._sums(rows)
        packed = (sums[::2] * np.array(sizes, np.float32)[:, None] ** -0.5 + sums[1::2]).tobytes()
        size = 4 * len(LABELS)
        return (packed[start : start + size] for start in range(0, len(packed), size))

    def _sums(self, rows: list[bytes]) -> Scores:
        ends = np.fromiter(chain([0], map(len, rows)), np.intp, len(rows) + 1).cumsum() // array("I").itemsize
        return np.add.reduceat(self._states.take(np.frombuffer(b"".join(rows), np.uintc), axis=0), ends[:-1])


def _marginals(odds: Scores, lengths: NDArray[np.intp], moves: Scores) -> Scores:
    """Forward-backward on several chains laid end to end. Each step takes all the chains, in both directions."""
    starts = lengths.cumsum() - lengths
    step = np.arange(len(odds)) - starts.repeat(lengths)
    forward = np.lexsort((-lengths.repeat(lengths), step))  # at each step, the longest chains come first
    backward = ((starts + lengths - 1).repeat(lengths) - step)[forward]
    ordered = odds[np.stack((forward, backward))]
    messages = np.empty_like(ordered)
    message, ones = np.ones_like(ordered[:, : len(lengths)]), np.ones((odds.shape[1], 1), np.float32)
    for start, end in pairwise([0, *np.bincount(step).cumsum().tolist()]):
        messages[:, start:end] = message = message[:, : end - start]
        message = message * ordered[:, start:end]
        message = message / (message @ ones) @ moves
    joint = np.empty_like(odds)
    joint[forward] = messages[0] * ordered[0]
    joint[backward] *= messages[1]
    return np.asarray(joint / (joint @ ones))
