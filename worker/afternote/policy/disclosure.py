"""Checks that words beside a link on a handout disclose no held subject. `delivery.handout.model` calls it."""

from collections.abc import Iterable

from afternote.links import Link
from afternote.policy.topics import topics


def gives_away(words: str, link: Link, withheld: Iterable[Link], site_terms: tuple[str, ...]) -> bool:
    """Whether the words name the subject of a withheld link, or a held topic that the link's page does not show."""
    plain, title = words.casefold(), link.page.title.casefold()
    names = (name.casefold() for other in withheld for name in (other.concept, other.page.title))
    if any(name in plain and name not in title for name in names):
        return True
    matching = topics(site_terms).matching
    return matching(link.page, (words,), link.trees) != matching(link.page, (), link.trees)
