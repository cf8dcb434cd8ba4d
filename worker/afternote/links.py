"""What the analysis of a note gives: its links, and the facts that policy and delivery need.

The linker builds these values and the ledger stores them by field name, so every new field needs a default.
"""

from enum import StrEnum

from msgspec import Struct

from afternote.notes import Coding, Sex


class SemanticType(StrEnum):
    CONDITION = "condition"
    SYMPTOM = "symptom"
    MEDICINE = "medicine"
    PROCEDURE = "procedure"
    TEST = "test"
    SELF_CARE = "self-care"
    OTHER = "other"


class Status(StrEnum):
    """What the note plainly says of a concept at this visit. The patient is told this, so in doubt it is UNSTATED."""

    UNSTATED = ""
    STARTED = "started"  # a medicine
    CHANGED = "changed"  # a medicine's dose
    CONTINUED = "continued"  # a medicine
    DIAGNOSED = "diagnosed"  # a condition that the clinician gives as a diagnosis of this visit; it may not be new
    POSSIBLE = "possible"  # a condition that is suspected, and not certain
    UNCLEAR = "unclear"  # a condition near a word of doubt, which may be about something else
    ONGOING = "ongoing"  # a condition that the patient had before this visit
    DONE = "done"  # a procedure or test
    PLANNED = "planned"  # a procedure
    ORDERED = "ordered"  # a test
    ADVISED = "advised"  # self-care
    CHOSEN = "chosen"  # a page that a clinician added or swapped in, of which the note may say nothing


class Relation(StrEnum):
    """How the note's term relates to the concept's name."""

    NONE = ""  # it is the name itself, or only a related term: there is nothing to explain
    SYNONYM = "synonym"  # "hypertension means high blood pressure"
    BRAND = "brand"  # "Eliquis is a brand of apixaban"
    COMBINATION = "combination"  # "Caduet has amlodipine and other medicine in it"
    KIND = "kind"  # "NSTEMI is a kind of heart attack"


class Hold(Struct, frozen=True):
    """One reason why a link waits for a clinician."""

    reason: str  # a fixed phrase that quotes nothing of the note
    label: Coding | None = None  # the security label of a draft


class Excerpt(Struct, frozen=True, array_like=True):
    """The sentence that led to a link. `text[start:end]` is the term."""

    text: str
    start: int
    end: int


class Page(Struct, frozen=True, omit_defaults=True):
    url: str
    title: str
    language: str = "en"


class Link(Struct, frozen=True, omit_defaults=True, kw_only=True):
    page: Page
    concept: str  # in plain words: "heart failure"
    semantic_type: SemanticType
    mention: str  # the term as the note has it: "CHF"
    why: str  # "Your note mentions CHF, which means heart failure."
    score: float
    spanish: Page | None = None
    broader: tuple[str, ...] = ()  # the vocabulary's concepts that this is a kind of, nearest first
    trees: tuple[str, ...] = ()  # MeSH tree numbers of the concept and, for a medicine, of its drug classes
    long_known: bool = False  # the note shows the patient has known of it for some time
    status: Status = Status.UNSTATED
    relation: Relation = Relation.NONE  # of `mention` to `concept`
    aftercare: bool = False  # the page is about care at home after a stay or procedure
    group: str = ""  # the need that it shares with other concepts, if any: "sepsis" for septic shock
    holds: tuple[Hold, ...] = ()  # those that the rest of the note calls for; `policy.holds.link_holds` gives all
    everyday_use: bool = False  # the note gives an everyday reason for a medicine that could suggest a sensitive one
    summary: str = ""  # the first sentence of NLM's summary of the page, to be shown with credit to MedlinePlus
    spanish_summary: str = ""  # of the Spanish page
    excerpt: Excerpt | None = None  # the note's own text, so the ledger never stores it

    @property
    def need(self) -> str:
        """Equal for links that serve one need, in any notes. Links to one page also serve one need."""
        return self.group or self.concept

    def page_for(self, language: str | None) -> Page:
        return self.spanish if self.spanish and language == "es" else self.page


class Versions(Struct, frozen=True):
    """What a note's links depend on, for its Provenance."""

    software: str
    model: str
    library: str
    frequencies: str


class Analysis(Struct, frozen=True, omit_defaults=True, kw_only=True):
    links: tuple[Link, ...]  # best first; at most five, or ten in a discharge set
    attributes: tuple[str, ...]  # distinct; what the document-frequency counters count
    versions: Versions
    age: float | None = None  # in years, as the note's text gives it
    sex: Sex | None = None
    deceased: bool = False  # the text says that the patient has died
    psychotherapy: bool = False  # the text is headed as a psychotherapy note
    withheld: bool = False  # the text says that the patient has not been told, or that nothing may be released
    ruled_out: tuple[str, ...] = ()  # the concepts that the text denies or stops; stored if it may correct a note
    assessment: bool = False  # the text has a clinician's assessment; set by the ledger, for a note of a stay
    unmet: tuple[str, ...] = ()  # the concepts that it assesses, and that have no page; counted, and never stored

    def withdraws(self, link: Link) -> bool:
        """Whether this text, as an addendum, denies or stops the subject of its parent's link."""
        return link.concept in self.ruled_out or any(name in self.ruled_out for name in link.broader)
