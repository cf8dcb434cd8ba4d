"""Removes a category label ("shelf") from a title: "Lungs > Pneumonia" is about pneumonia.

`Catalogue` calls it. A label stays wherever it may be part of the subject, as in "Lungs > Cancer" or "Knee: Bursitis".
"""

from collections import Counter

from afternote.language.catalogue import marks
from afternote.language.catalogue.names import BODY, Names
from afternote.language.catalogue.wording import Word

FEWEST_TITLES = 3  # on a shelf
MOST_SITES = 3  # a subject that has names for more, such as a burn, takes its site from the label


def without_shelves(titles: dict[str, list[Word]], names: Names) -> dict[str, list[Word]]:
    labels = {url: _label(title) for url, title in titles.items()}
    counts = Counter(map(_stems, labels.values()))
    found = {}
    for url, title in titles.items():
        label, rest = _stems(labels[url]), [word for word in title if word not in labels[url]]
        subject = _stems([word for word in rest if not word.marks or word.stem in BODY])
        is_shelf = label and counts[label] >= FEWEST_TITLES and _is_complete(subject, label, names)
        found[url] = rest if is_shelf else title
    return found


def _label(title: list[Word]) -> list[Word]:
    """The words of the title's category label, or none. It is the first part that has more than marks."""
    telling = [word for word in title if word.stem in marks.SHELVES or (word.stem and not word.marks)]
    first = [word for word in telling if word.part == telling[0].part]
    return first if _stems(first) <= marks.SHELVES else []


def _stems(some: list[Word]) -> frozenset[str]:
    return frozenset(word.stem for word in some if word.stem)


def _is_complete(subject: frozenset[str], label: frozenset[str], names: Names) -> bool:
    """Whether the subject means the same without the label."""
    alone, joined = names.concept_of(subject), {names.concept_of(subject | {word}) for word in label}
    if not subject or any(names.is_vocabulary(concept) for concept in joined - {alone} if concept is not None):
        return False
    is_site = not label.isdisjoint(BODY - {"skin"})
    return not is_site or sum(names.concept_of(subject | {site}) is not None for site in BODY - subject) <= MOST_SITES
