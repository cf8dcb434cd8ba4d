"""The features of the CRF over lines. Training gives them to CRFsuite, and `LineTagger` adds up their weights."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_letters
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from afternote.language import words
from afternote.language.headings import section_named
from afternote.language.lexicon import Lexicon, unpack
from afternote.language.lines import Frequency, latest
from afternote.language.tokens import REMEMBERED
from afternote.language.trie import VALUE

Form = tuple[int, int, bool, int, bool]

MOST_WORDS = 28  # of a line; its kind shows by then
LONGEST_HEAD = 60  # characters before a colon, or of a whole line, that may be a heading
CONTEXT_VALUES = 48

_TITLE = 1  # the group of a line that looks like a heading, but is none that `sections.toml` lists
# A model stores these groups by number.
_GROUPS = (
    "diagnosis provisional assessment plan course procedure differential",
    "complaint indication story technique findings",
    "history operations problems family social allergies",
    "medicines prescriptions stopped",
    "exam systems",
    "results",
    "instructions warnings",
)
_GROUP_OF = {name: group for group, names in enumerate(_GROUPS, _TITLE + 2) for name in names.split()}
_LIST, _COLUMNS = 10, 11  # a heading of old history alone on its line, and what may be the names of its columns
_COLUMN_NAMES = (["diagnosis"], ["diagnoses"])
_FOLD_DIGITS = bytes.maketrans(b"0123456789", b"1111111111")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"[^\W\d_]+")
_CASES = str.maketrans(ascii_letters, "x" * 26 + "X" * 26)


def fold(lines: Sequence[str]) -> list[bytes]:
    """The lines with every digit made 1, so that lines that differ only in their digits share a cache entry."""
    return "\n".join(lines).encode(errors="replace").translate(_FOLD_DIGITS).split(b"\n")


def has_words(line: str) -> bool:
    """A line with no letters is left out of the CRF's chain, and counts as a gap."""
    return _LETTER.search(line) is not None


def line_features(line: str, lexicon: Lexicon) -> dict[str, float]:
    """What CRFsuite is given for a folded line. `LineTagger` adds up the same weights without building the names."""
    chunks, head, form = parts(line)
    features = Counter(name for chunk in chunks for name in word_features("", lexicon, chunk))
    ends = (*word_features("first:", lexicon, chunks[0]), *word_features("last:", lexicon, chunks[-1]))
    whole = Counter((*ends, *head_features(head), *form_features(form)))
    return {name: count * len(chunks) ** -0.5 for name, count in features.items()} | dict(whole)


def outline(chunks: list[str], head: str, form: Form) -> tuple[int, int]:
    """What a line means to those after it: its heading's group, if it is one, and a number for how it starts."""
    return _heading_group(head), _lead(chunks[0]) * 2 + form[1]


def contexts(
    note: NDArray[np.intp], number: NDArray[np.intp], frequency: NDArray[np.uint8], outlines: NDArray[np.intp]
) -> dict[str, NDArray[np.intp]]:
    """The features that depend on earlier lines, as columns of values below `CONTEXT_VALUES`.

    The arguments have a row for each line with words, of several notes end to end.
    """
    heading, lead = outlines.T
    opens = np.diff(note, prepend=-1) > 0
    after_gap = opens | (np.diff(number, prepend=-1) > 1)

    # "Diagnosis" is a heading, unless it names a column of the list that has just begun.
    columns = (heading == _COLUMNS) & (np.roll(heading, 1) == _LIST) & ~opens
    heading = np.where(heading == _COLUMNS, _GROUP_OF["assessment"] * ~columns, heading)
    known = latest((heading > _TITLE) | opens)
    alike = (lead == np.roll(lead, 1)) & ~opens
    # The lines that start alike, straight under a heading, are its list, even if each looks like a title.
    listed = (latest(after_gap | ~alike) <= known + 1) & (np.arange(len(note)) > known) & (heading[known] > _TITLE)
    interrupted = (latest(after_gap) > known) + 2 * (latest((heading == _TITLE) & ~listed) > known)
    counted = frequency.astype(np.intp)
    return {
        "gap": after_gap + 2 * opens,
        "like-last": alike * (1 + lead % 4),
        "listed": (heading[known] * 2 + (heading == _TITLE) + 1) * listed,
        "column-names": columns.astype(np.intp),
        "under": heading[known] * 4 + interrupted,
        "frequency": counted,
        "frequencies": (np.roll(counted, 1) * ~opens * len(Frequency) + counted) * (counted > 0),
    }


@lru_cache(REMEMBERED)
def _heading_group(head: str) -> int:
    name, _, rest = head.partition(":")
    if head.lower().replace("|", " ").split()[:1] in _COLUMN_NAMES and ":" not in head:
        return _COLUMNS
    if section := section_named(name) if name else None:
        group = _GROUP_OF.get(section.name, _TITLE + 1)
        return _LIST if group == _GROUP_OF["history"] and not rest else group
    if name.startswith("#"):  # a plan by problem often has no other heading
        return _GROUP_OF["assessment"]
    return _TITLE * (name[:1].isupper() and not rest and not name.endswith("."))


@lru_cache(REMEMBERED)
def _lead(chunk: str) -> int:
    return (
        crc32(("X" if chunk[0].isupper() and chunk[-1] != ":" else _shape(chunk[:40])).encode()) % 4096 * 2
        + chunk[0].isalpha()
    )


def parts(line: str) -> tuple[list[str], str, Form]:
    chunks, text = line.split(None, MOST_WORDS)[:MOST_WORDS], line.strip()
    head, colon, rest = text.partition(":")
    columns = "  " in text or "\t" in text or "|" in text
    form = (len(text).bit_length(), line[0].isspace(), columns, min(text.count(":"), 3), "?" in text)
    return chunks, head + colon + "…" * bool(rest) if len(head) <= LONGEST_HEAD else "", form


def word_features(role: str, lexicon: Lexicon, chunk: str) -> list[str]:
    features = [f"{role}shape={_shape(chunk)}"]
    if word := _WORD.search(chunk):
        key = words.key(word[0])
        features.append(f"{role}word={key[:7]}")
        if (meaning := lexicon.terms.get(key, {}).get(VALUE)) is not None:
            features.append(f"{role}type={lexicon.concepts[unpack(meaning)[0]].type}")
    return features


def _shape(chunk: str) -> str:
    if chunk.isalpha():
        return "x" if chunk.islower() else "X" if chunk.isupper() else "Xx"
    shape = words.without_repeats(chunk.translate(_CASES))
    return shape if len(shape) <= 4 else f"{shape[:2]}…{shape[-1]}"


def head_features(head: str) -> list[str]:
    """The features of the words before a colon, or of a short line. An ellipsis stands for the rest of the line."""
    name, colon, rest = head.partition(":")
    keys = [words.key(word) for word in _WORD.findall(name)]
    titled = name[:1].isupper() and not name.endswith(".") and len(keys) < 9
    features = [f"head={titled},{colon}{rest}"]
    if titled or colon:
        features += [f"head:word={key[:7]}" for key in keys]
        if section := section_named(name):
            features += [f"head:section={section.name}", f"head:section={section.name},{bool(rest)}", "head:section"]
    return features


def form_features(form: Form) -> list[str]:
    length, indented, columns, colons, asks = form
    return [
        "bias",
        f"length={length}",
        f"indented={indented}",
        f"columns={columns}",
        f"colons={colons}",
        f"asks={asks}",
    ]
