"""Divides the training notes into folds, for `Trainer`.

A site's notes all go to one fold, with the plain notes that are wrapped in its blocks. So the ranker learns from line
kinds that were given to templates never seen before, as they will be at a new hospital.
"""

from collections.abc import Sequence
from itertools import cycle

from msgspec import Struct
from msgspec.structs import replace

from afternote.language.templates import Counts
from afternote.training.corpus import LabelledNote
from afternote.training.sites import by_site, line_counts, wrapped

FOLDS = 5
LONGEST_WRAPPED = 2500  # characters
# For the CRF over lines, which gains little from more: a site's own unlabelled notes, wrapped notes and plain ones.
TAGGED_OF_A_SITE, TAGGED_WRAPPED, TAGGED_PLAIN = 30, 40, 150

Reading = tuple[LabelledNote, Counts | None]  # a note, on its site's first day or with its counts


class Fold(Struct, frozen=True):
    ranked: list[Reading]  # what the ranker learns from
    tagged: list[Reading]  # what the CRF over lines learns from


def make_folds(plain: Sequence[LabelledNote], notes: Sequence[LabelledNote]) -> list[Fold]:
    """`plain` are the labelled notes that came with no line kinds, and have been given rough ones."""
    sites = list(by_site(notes).values())
    unsited = [note for note in notes if note.line_kinds and not note.site]
    folds = []
    for number in range(FOLDS):
        own, marked = plain[number::FOLDS], unsited[number::FOLDS]
        fold = Fold(
            [(replace(note, line_kinds=()), None) for note in own] + [(n, None) for n in marked if n.is_labelled],
            [(note, None) for note in (*_spread(own, TAGGED_PLAIN), *marked)],
        )
        here = sites[number::FOLDS]
        for place, site in enumerate(here):
            _add_site(fold, site, [note for note in own[place :: len(here)] if len(note.text) < LONGEST_WRAPPED])
        folds.append(fold)
    return folds


def _add_site(fold: Fold, site: list[LabelledNote], plain: list[LabelledNote]) -> None:
    days = (None, line_counts(site))
    labelled = [note for note in site if note.is_labelled and note.line_kinds]
    frames = [note for note in site if note.line_kinds and not note.is_labelled]
    wraps = [wrapped(note, frames) for note in plain] if frames else []
    fold.ranked.extend((note, counts) for note in labelled * 2 for counts in days)
    fold.ranked.extend(zip(wraps, cycle(days)))
    tagged = (*labelled, *frames[: TAGGED_OF_A_SITE * (1 if labelled else 5)], *_spread(wraps, TAGGED_WRAPPED))
    fold.tagged.extend(zip(tagged, cycle(days)))
    fold.tagged.extend((note, days[1]) for note in _spread(plain[1:], TAGGED_PLAIN // 3))


def _spread(notes: Sequence[LabelledNote], count: int) -> Sequence[LabelledNote]:
    return notes[:: max(len(notes) // count, 1)][:count]
