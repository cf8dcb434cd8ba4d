"""Document frequencies of attributes, and their IDF for the ranker. The store publishes a site's as a `Snapshot`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import log

from msgspec import Struct

from afternote.salience.lines import LineCounts

ALL_NOTES = "*"
FEWEST_OF_A_TYPE = 500  # notes, for a type to be weighed by its own counts


class Counts(Struct, frozen=True):
    """How many documents were counted, and how many of them hold each attribute."""

    documents: int
    frequency: dict[str, int]


class Snapshot(Struct, frozen=True):
    """A site's counts at one moment, by note type and for `ALL_NOTES`. Ranking reads nothing newer."""

    name: str
    counts: dict[str, Counts]

    @property
    def lines(self) -> LineCounts | None:
        return None


class SiteSnapshot(Snapshot, frozen=True):
    """With the counts of lines, which a model never stores."""

    line_counts: LineCounts | None = None

    @property
    def lines(self) -> LineCounts | None:
        return self.line_counts


def count(documents: Iterable[tuple[str, Iterable[str]]], name: str) -> Snapshot:
    """Counts documents, each given as its note type and its distinct attributes."""
    sizes: Counter[str] = Counter()
    frequencies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for note_type, attributes in documents:
        for group in {ALL_NOTES, note_type} - {""}:
            sizes[group] += 1
            frequencies[group].update(attributes)
    return Snapshot(name, {group: Counts(sizes[group], dict(frequencies[group])) for group in sizes})


class Frequencies:
    """The shipped counts plus a site's own, which outweigh them as they grow.

    A concept that is rare at the site may be routine in one type of note, so a type with enough notes has its own.
    """

    def __init__(self, *snapshots: Snapshot | None, note_type: str = "") -> None:
        self.parts = [part for found in snapshots if found and (part := _counts_for(found, note_type))]
        self.documents = sum(part.documents for part in self.parts)

    def df(self, attribute: str) -> int:
        total = 0
        for part in self.parts:
            total += part.frequency.get(attribute, 0)
        return total

    def idf(self, attribute: str) -> float:
        """log(N / df). An attribute that was never counted is taken to be in one document: this one."""
        return log((self.documents or 1) / (self.df(attribute) or 1))


def _counts_for(snapshot: Snapshot, note_type: str) -> Counts | None:
    own = snapshot.counts.get(note_type) if note_type else None
    return own if own and own.documents >= FEWEST_OF_A_TYPE else snapshot.counts.get(ALL_NOTES)


def tf_idf(occurrences: int, idf: float) -> float:
    return (1 + log(occurrences)) * idf
