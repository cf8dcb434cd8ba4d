"""Scores links against labels, for the studies and tests. A note's first five count, and each need counts once."""

from collections import Counter
from collections.abc import Sequence
from math import log2

from afternote.training.corpus import LabelledNote, path_of

DEPTH = 5
GAIN = {2: 3, 1: 1}
_RATIOS = {
    "nDCG": ("ndcg", "with_needs"),
    "precision": ("relevant", "links"),
    "central": ("central_served", "central"),
    "first": ("first_central", "with_central"),
    "misleading": ("misleading", "links"),
    "clean": ("clean", "notes"),
    "links a note": ("links", "notes"),
}


def score_links(notes: Sequence[LabelledNote], links: Sequence[Sequence[str]]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for note, urls in zip(notes, links, strict=True):
        totals.update(tally(note, urls))
    return {name: totals[part] / (totals[whole] or 1) for name, (part, whole) in _RATIOS.items()}


def tally(note: LabelledNote, urls: Sequence[str]) -> dict[str, float]:
    pages = [path_of(url) for url in urls[:DEPTH]]
    needs = [(need.grade, set(map(path_of, need.pages))) for need in note.needs if need.pages]
    needs.sort(key=lambda need: -need[0])
    central = [serving for grade, serving in needs if grade == 2]
    avoided = {path_of(page) for pitfall in note.avoid for page in pitfall.pages}
    waiting, gains = needs.copy(), []
    for page in pages:
        served = next((index for index, (_, serving) in enumerate(waiting) if page in serving), None)
        gains.append(0 if served is None else GAIN[waiting.pop(served)[0]])
    central_served = sum(not serving.isdisjoint(pages) for serving in central)
    misleading = sum(page in avoided for page in pages)
    return {
        "notes": 1,
        "links": len(pages),
        "relevant": sum(any(page in serving for _, serving in needs) for page in pages),
        "misleading": misleading,
        "central": min(len(central), DEPTH),
        "central_served": min(central_served, DEPTH),
        "with_central": bool(central),
        "first_central": any(page in serving for page in pages[:1] for serving in central),
        "with_needs": bool(needs),
        "ndcg": _discounted(gains) / _discounted([GAIN[grade] for grade, _ in needs]) if needs else 0,
        "clean": not misleading and (central_served > 0 or not central),
    }


def _discounted(gains: Sequence[int]) -> float:
    return sum(gain / log2(rank) for rank, gain in enumerate(gains[:DEPTH], 2))


def average_precision(note: LabelledNote, urls: Sequence[str]) -> float:
    """As in the paper: every page of every need is a relevant document."""
    relevant = {path_of(page) for need in note.needs for page in need.pages}
    ranks = [rank for rank, url in enumerate(urls, 1) if path_of(url) in relevant]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / (len(relevant) or 1)
