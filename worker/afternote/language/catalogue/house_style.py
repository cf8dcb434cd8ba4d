"""Finds the wording that a catalogue repeats beside many subjects, such as its brand, and marks it as filler.

`Catalogue` calls it before the titles are read. Wording that may be a subject is kept unless very many titles have it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from afternote.language.catalogue.marks import FILLER
from afternote.language.catalogue.names import Names
from afternote.language.catalogue.rest import is_clinical
from afternote.language.catalogue.wording import Word

# A phrase must stand beside as many different subjects as this share of the titles, within these bounds.
PHRASE_SHARE, FEWEST_SUBJECTS, ENOUGH_SUBJECTS = 0.01, 4, 20
WORD_SHARE = 0.05  # one word needs more, since a vendor's name stands where "Recurrent" does
BANNER_SHARE = 0.3  # on so many titles, even the name of a concept is house style, as "Pain Clinic" is
LONGEST_RUN = 6  # words

Phrase = tuple[str, ...]


def mark_house_style(titles: Sequence[list[Word]], names: Names) -> None:
    runs = [(run, title) for title in titles for run in _unknown_runs(title)]
    subjects: defaultdict[Phrase, set[Phrase]] = defaultdict(set)
    for run, title in runs:
        inside = set(map(id, run))
        if subject := _phrase([word for word in title if not word.marks and id(word) not in inside]):
            subjects[_phrase(run)].add(subject)
    for_phrase = max(FEWEST_SUBJECTS, min(PHRASE_SHARE * len(titles), ENOUGH_SUBJECTS))
    for_word, for_banner = max(WORD_SHARE * len(titles), 2 * for_phrase), max(BANNER_SHARE * len(titles), for_phrase)
    for run, _ in runs:
        count = len(subjects[_phrase(run)])
        is_phrase = len(run) > 1 or run[0].key.endswith("ing") or run[0].is_whole_part
        needed = for_phrase if is_phrase else for_word
        if count >= for_banner or (count >= needed and not _may_be_subject(run, names)):
            for word in run:
                word.marks = word.marks or (FILLER,)


def _unknown_runs(title: list[Word]) -> Iterator[list[Word]]:
    """Each whole part of a title, and each way that a part begins or ends, unless it is all known wording."""
    for part in dict.fromkeys(word.part for word in title):
        some = [word for word in title if word.part == part]
        sizes = range(1, min(len(some), LONGEST_RUN + 1))
        for run in (some, *(some[:size] for size in sizes), *(some[-size:] for size in sizes)):
            if any(word.stem and not word.marks for word in run):
                yield run


def _may_be_subject(run: list[Word], names: Names) -> bool:
    stems = {place: word.stem for place, word in enumerate(run) if word.stem and not word.marks}
    clinical = [is_clinical(run[place], names) for place in stems]
    return bool(names.matches(stems)) or (all(clinical) if len(run) > 2 else any(clinical))


def _phrase(run: Sequence[Word]) -> Phrase:
    return tuple([word.key for word in run])
