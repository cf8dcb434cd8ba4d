"""Document frequencies of lines, by which a site learns its own templates.

The store keeps a sample of notes as `LineDigests`, the refresh runs `frequent_lines` over it, and the parser looks
each line up in the result. A line is known only by a keyed digest of its letters, so no text is kept.
"""

from collections.abc import Iterable
from hashlib import blake2b
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language.lines import Frequency

DIGEST = np.dtype("<u8")
DIGEST_BYTES = 6
MOST_LINES = 600  # of a note; a longer one gives its start and its end
FEWEST_PATIENTS, LEAST_SHARE = 5, 0.002  # that have a line, for it to be common
STOCK_SHARE = 0.2
FEWEST_COUNTED = 50  # patients; with fewer, the counts would call most template lines rare
LONG = 50  # letters, or about ten words
_REMEMBERED, _LONGEST_REMEMBERED = 100_000, 1000

_LOWER = bytes.maketrans(ascii_uppercase.encode(), ascii_lowercase.encode())
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha() and chr(code) != "\n")


class FrequentLines(Struct, frozen=True, array_like=True):
    """What a refresh publishes."""

    key: bytes
    patients: int  # that were counted
    digests: bytes  # end to end
    frequencies: bytes  # the `Frequency` of each


def _normalised(text: bytes) -> bytes:
    """In lower case, without digits, punctuation or spaces, so that a line's values and layout do not matter."""
    return text.translate(_LOWER, _NOT_LETTERS)


def _digest(line: bytes, key: bytes) -> bytes:
    """The lowest bit says whether the line is long."""
    digest = blake2b(line, digest_size=DIGEST_BYTES, key=key).digest()
    return bytes([digest[0] & 0xFE | (len(line) >= LONG)]) + digest[1:]


class _ByLine(dict[bytes, bytes]):
    """A cache of each line's digest, or of its value in `of_digest`. One with no letters gives `of_empty`."""

    def __init__(self, key: bytes, of_empty: bytes, of_digest: dict[bytes, bytes] | None = None) -> None:
        self.key, self._of_empty, self._of_digest = key, of_empty, of_digest

    def __missing__(self, line: bytes) -> bytes:
        letters = _normalised(line)
        value = _digest(letters, self.key) if letters else self._of_empty
        if letters and self._of_digest is not None:
            value = self._of_digest.get(value, bytes([Frequency.RARE]))
        if len(self) >= _REMEMBERED:
            self.clear()
        if len(line) <= _LONGEST_REMEMBERED:
            self[line] = value
        return value

    def joined(self, lines: list[bytes]) -> bytes:
        return b"".join(map(self.__getitem__, lines))


class LineDigests:
    def __init__(self, key: bytes) -> None:
        self.key, self._digests = key, _ByLine(key, b"")

    def of(self, text: str) -> bytes:
        """The digests of the note's lines that have letters, in order and end to end."""
        lines = text.splitlines()
        half = MOST_LINES // 2
        sampled = "\n".join(lines if len(lines) <= MOST_LINES else lines[:half] + lines[-half:])
        return self._digests.joined(_normalised(sampled.encode(errors="replace")).split(b"\n"))


class LineCounts:
    """The `Frequency` of each of some lines at a site."""

    def __init__(self, published: FrequentLines) -> None:
        self.published = published
        digests = (published.digests[at : at + DIGEST_BYTES] for at in range(0, len(published.digests), DIGEST_BYTES))
        known = {digest: bytes([found]) for digest, found in zip(digests, published.frequencies, strict=True)}
        self._frequencies = _ByLine(published.key, bytes([Frequency.UNKNOWN]), known)

    def __call__(self, lines: list[bytes]) -> bytes:
        return self._frequencies.joined(lines)


def frequent_lines(notes: Iterable[tuple[bytes | str, bytes]], key: bytes) -> FrequentLines | None:
    """`notes` has each note's patient and digests. A line copied forward through one patient's notes counts once."""
    numbers: dict[bytes | str, int] = {}
    found = [(numbers.setdefault(patient, len(numbers)), digests) for patient, digests in notes if digests]
    if len(numbers) < FEWEST_COUNTED:
        return None
    sizes = [len(digests) // DIGEST_BYTES for _, digests in found]
    packed = np.frombuffer(b"".join(digests for _, digests in found), np.uint8).reshape(-1, DIGEST_BYTES)
    distinct, line = np.unique(np.pad(packed, ((0, 0), (0, 8 - DIGEST_BYTES))).view(DIGEST)[:, 0], return_inverse=True)
    patient, note = np.repeat([number for number, _ in found], sizes), np.repeat(np.arange(len(found)), sizes)
    patients = _by_distinct_patients(line, patient, len(numbers))[1]
    common = patients >= max(FEWEST_PATIENTS, LEAST_SHARE * len(numbers))

    adjacent = np.flatnonzero((note[1:] == note[:-1]) & common[line[1:]] & common[line[:-1]])
    pair = line[adjacent] * len(distinct) + line[adjacent + 1]
    pairs, together = _by_distinct_patients(pair, patient[adjacent], len(numbers))
    with_neighbour = np.zeros_like(patients)
    for side in np.divmod(pairs, len(distinct)):
        np.maximum.at(with_neighbour, side, together)
    fixed = (distinct & 1 == 1) | (2 * with_neighbour >= patients)
    stock = fixed & (patients >= STOCK_SHARE * len(numbers))
    frequencies = np.select([stock, fixed], [Frequency.STOCK, Frequency.FIXED], Frequency.COMMON).astype(np.uint8)
    digests = distinct[common].view(np.uint8).reshape(-1, 8)[:, :DIGEST_BYTES]
    return FrequentLines(key, len(numbers), digests.tobytes(), frequencies[common].tobytes())


def _by_distinct_patients(
    values: NDArray[np.intp], patient: NDArray[np.intp], patients: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The distinct values in order, and how many patients have each."""
    both = np.sort(values * patients + patient)
    return np.unique(both[np.diff(both, prepend=-1) > 0] // patients, return_counts=True)
