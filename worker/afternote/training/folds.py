"""Divides the training notes into folds, for `Trainer`.

A site's notes all go to one fold, with the plain notes that are wrapped in its blocks. So the ranker learns from line
kinds that were given to templates never seen before, as they will be at a new hospital.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from afternote.language.templates import Counts
from afternote.training.corpus import LabelledNote
from afternote.training.sites import Handout, by_site, line_counts, restyled, wrapped

FOLDS = 5
STOCK_EVERY = 3  # of the wrapped notes with counts, so that a frequent assessment is not taken for a template
LONGEST_WRAPPED = 2500  # characters
# For the CRF over lines, which gains little from more: a site's own unlabelled notes, wrapped notes and plain ones.
TAGGED_OF_A_SITE, TAGGED_WRAPPED, TAGGED_PLAIN = 30, 30, 150


class ReadNote(NamedTuple):
    note: LabelledNote
    counts: Counts | None = None  # none on the site's first day
    wrapped: bool = False  # so its lists of problems and medicines are another patient's, and have no labels


class Fold(Struct, frozen=True):
    ranked: list[ReadNote]  # what the ranker learns from
    tagged: list[ReadNote]  # what the CRF over lines learns from


def make_folds(plain: Sequence[LabelledNote], notes: Sequence[LabelledNote], handouts: Sequence[Handout]) -> list[Fold]:
    """`plain` are the labelled notes that came with no line kinds, and have been given rough ones."""
    sites = list(by_site(notes).values())
    unsited = [note for note in notes if note.line_kinds and not note.site]
    folds = [Fold([], []) for _ in range(FOLDS)]
    for number, fold in enumerate(folds):
        own, marked, here = plain[number::FOLDS], unsited[number::FOLDS], sites[number::FOLDS]
        # Twice, since the notes that are wrapped would otherwise outweigh them.
        fold.ranked.extend(ReadNote(note) for note in (*own, *own, *marked) if note.is_labelled)
        fold.tagged.extend(ReadNote(restyled(note)) for note in (*_spread(own, TAGGED_PLAIN), *marked))
        for place, site in enumerate(here):
            short = [note for note in own[place :: len(here)] if len(note.text) < LONGEST_WRAPPED]
            _add_site(fold, site, short, handouts[number::FOLDS])
    return folds


def _add_site(fold: Fold, site: list[LabelledNote], plain: list[LabelledNote], handouts: Sequence[Handout]) -> None:
    labelled = [note for note in site if note.is_labelled and note.line_kinds]
    frames = [note for note in site if note.line_kinds and not note.is_labelled]
    first_day = [restyled(wrapped(note, frames, handouts)) for note in plain[::2] if frames]
    counted = [wrapped(note, frames, ()) for note in plain[1::2] if frames]
    counts = line_counts(site, stock=counted[::STOCK_EVERY])
    fold.ranked.extend(ReadNote(note) for note in (*labelled, *map(restyled, labelled)))
    fold.ranked.extend(ReadNote(note, wrapped=True) for note in first_day)
    fold.ranked.extend(ReadNote(note, counts, wrapped=True) for note in counted)
    fold.ranked.extend(ReadNote(note, counts) for note in (*labelled, *labelled))
    generated = frames[: TAGGED_OF_A_SITE * (1 if labelled else 5)]
    fold.tagged.extend(ReadNote(restyled(note)) for note in (*labelled, *generated[::2]))
    fold.tagged.extend(ReadNote(note) for note in _spread(first_day, 2 * TAGGED_WRAPPED))
    fold.tagged.extend(
        ReadNote(note, counts) for note in (*labelled[::2], *generated[1::2], *counted[: 2 * TAGGED_WRAPPED])
    )
    fold.tagged.extend(ReadNote(note, counts) for note in _spread(plain[1:], TAGGED_PLAIN // 3))


def _spread(notes: Sequence[LabelledNote], count: int) -> Sequence[LabelledNote]:
    return notes[:: max(len(notes) // count, 1)][:count]
