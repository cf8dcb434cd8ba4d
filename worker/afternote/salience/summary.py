"""The distribution of document frequencies, which `afternote stats show` prints."""

from statistics import fmean, pstdev

from msgspec import Struct

from afternote.salience.frequencies import ALL_NOTES, Counts, Snapshot

THRESHOLDS = tuple(step / 100 for step in (*range(1, 10), *range(10, 101, 10)))  # shares of all documents


class FrequencySummary(Struct, frozen=True):
    documents: int
    attributes: int
    mean: float
    deviation: float
    below: tuple[tuple[float, int], ...]  # a threshold, and how many attributes are in at most that share
    rarest: tuple[tuple[str, int], ...]
    commonest: tuple[tuple[str, int], ...]


def summarise(snapshot: Snapshot | None, note_type: str = ALL_NOTES, top: int = 10) -> FrequencySummary:
    counts = snapshot.counts.get(note_type) if snapshot else None
    counts = counts or Counts(0, {})
    ranked = sorted(counts.frequency.items(), key=lambda item: (item[1], item[0]))
    values = [value for _, value in ranked] or [0]
    below = tuple((share, sum(0 < value <= share * counts.documents for value in values)) for share in THRESHOLDS)
    return FrequencySummary(
        counts.documents,
        len(ranked),
        fmean(values),
        pstdev(values),
        below,
        tuple(ranked[:top]),
        tuple(ranked[::-1][:top]),
    )
