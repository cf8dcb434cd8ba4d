"""A site's changes to the vocabulary: its own terms, its preferred pages, and what it never sends.

`sources/sheets.py` reads them, an edition stores them, and the lexicon's compiler applies them.
"""

from msgspec import Struct

from afternote.links import SemanticType

GONE = "library check"  # the place of the rules that block gone pages


class OverlayRow(Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="rule"):
    place: str  # its file and line, for messages


class SiteTerm(OverlayRow, frozen=True, tag="term"):
    term: str
    concept: str  # any term that the library knows, or NO_CONCEPT, or with a `type` the name of a new concept
    type: SemanticType | None = None
    broader: str = ""
    context: tuple[str, ...] = ()  # nearby words that show this sense of an abbreviation


class Preference(OverlayRow, frozen=True, tag="preferred"):
    concept: str
    url: str


class BlockedRow(OverlayRow, frozen=True, tag="blocked"):
    """A page or a concept never to send. With both, the page is not sent for that concept."""

    url: str = ""
    concept: str = ""


Rule = SiteTerm | Preference | BlockedRow
