"""Turns notes into ranked links. The worker's analysis stage, the commands and the evaluation all call `Linker`.

It reads no Redis, and the same text, library, model and counts always give the same links.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import repeat

from msgspec import Struct
from msgspec.structs import replace

from afternote import __version__
from afternote.errors import PermanentError
from afternote.language.compiler import load_lexicon
from afternote.language.findings import ParsedNote
from afternote.language.parser import Parser
from afternote.library.store import Library, open_library
from afternote.linking.candidates import Candidate, gather, ruled_out
from afternote.linking.coded import CodeReader, Confirmed
from afternote.linking.corrections import overrule
from afternote.linking.discharge import choose_set, is_discharge_summary
from afternote.linking.features.extractor import FeatureExtractor
from afternote.linking.lookup import hits_needed, link_to, may_send
from afternote.linking.model import FILE_NAME, SHIPPED, Model, line_weights, load_model
from afternote.linking.pages import PageFinder
from afternote.linking.ranking import MOST_LINKS, Ranker, choose
from afternote.linking.reasons import link_for
from afternote.linking.site_pages import SitePages
from afternote.linking.site_search import SiteSearch
from afternote.linking.strategies import queries_for, retrieve
from afternote.linking.unmet import unmet_needs
from afternote.links import Analysis, Link, Versions
from afternote.notes import CodedFacts, NoteEvent, Sex
from afternote.policy.context import NoteContext, is_withheld
from afternote.salience.attributes import term_frequencies
from afternote.salience.frequencies import Frequencies, Snapshot
from afternote.settings import Settings

BATCH = 64  # notes; more at once are no faster


class Case(Struct, frozen=True):
    """A note's text. The age and sex come from its message, and win over what the text says."""

    text: str
    age: float | None = None
    sex: Sex | None = None
    discharge: bool = False  # choose a discharge set, and not the five best links
    note_type: str = ""
    coded: CodedFacts = CodedFacts()

    @classmethod
    def of(cls, note: NoteEvent) -> "Case":
        day = (note.written or note.version or datetime.now(UTC)).date()
        age, sex = note.demographics.age_on(day), note.demographics.sex
        return cls(note.text, age, sex, note.discharge_summary, note.note_type, note.coded)


class Explanation(Struct, frozen=True):
    """An analysis, with the working behind it."""

    analysis: Analysis
    note: ParsedNote
    candidates: list[Candidate]
    queries: list[str]


def prepare(library: Library) -> None:
    """Compile what a new library needs, so that workers switch to it without a pause.

    Raises PermanentError with each row of the site's files that cannot be applied.
    """
    lexicon = load_lexicon(library)
    if lexicon.faults:
        raise PermanentError("\n".join(lexicon.faults))
    if lexicon.catalogue:
        SiteSearch(library, lexicon).index.ensure_index()


class Linker:
    def __init__(self, settings: Settings, library: Library, model: Model, model_version: str) -> None:
        self.settings, self.library, self.model, self._model_version = settings, library, model, model_version
        self.lexicon = load_lexicon(library)
        self.parser = Parser(self.lexicon, line_weights(model), frozenset(model.real_words))
        self.pages, self.site_pages = PageFinder(library, self.lexicon), SitePages(library, self.lexicon, settings)
        self._codes = CodeReader(self.parser)
        self._features = FeatureExtractor(model.evidence)
        self._ranker = Ranker(model.networks, model.evidence.vectors)

    @classmethod
    def open(cls, settings: Settings) -> "Linker":
        """With the site's own model if it has trained one."""
        own = settings.home / FILE_NAME
        return cls(settings, open_library(settings), *load_model(own if own.exists() else SHIPPED))

    def current(self) -> "Linker":
        """This linker, or a new one if the library has been switched."""
        return self if self.library.is_current() else self.open(self.settings)

    def versions(self, snapshot: Snapshot | None = None) -> Versions:
        counts = snapshot.name if snapshot else self.model.evidence.frequencies.name
        return Versions(__version__, self._model_version, self.library.version, counts)

    def link(
        self, text: str, age: float | None = None, sex: Sex | None = None, snapshot: Snapshot | None = None
    ) -> Analysis:
        return self.explain_all([Case(text, age, sex)], snapshot)[0].analysis

    def explain(self, text: str) -> Explanation:
        return self.explain_all([Case(text)])[0]

    def explain_all(self, cases: Sequence[Case], snapshot: Snapshot | None = None) -> list[Explanation]:
        """The same results as one at a time, but faster."""
        stated = self.parser.parse_all([case.text for case in cases], snapshot.lines if snapshot else None)
        notes = list(map(_with_demographics, stated, cases))
        candidates = list(map(gather, notes))
        if self.settings.strategy == "per-concept":
            links = self._links_by_concept(cases, notes, candidates, snapshot)
            queries = [[candidate.query for candidate in some if candidate.query] for some in candidates]
        else:
            queries = [queries_for(self.settings.strategy, n, self._features.tagger.key_words(n)) for n in notes]
            links = list(map(self._links_by_search, queries))
        analyses = map(_analysis, stated, candidates, links, repeat(self.versions(snapshot)))
        return list(map(Explanation, analyses, notes, candidates, queries))

    def _frequencies(self, cases: Sequence[Case], site: Snapshot | None) -> list[Frequencies]:
        shipped, types = self.model.evidence.frequencies, {case.note_type for case in cases}
        by_type = {name: Frequencies(shipped, site, note_type=name) for name in types}
        return [by_type[case.note_type] for case in cases]

    def _links_by_concept(
        self, cases: Sequence[Case], notes: list[ParsedNote], candidates: list[list[Candidate]], site: Snapshot | None
    ) -> list[list[Link]]:
        confirmed = list(map(self._codes.apply, [case.coded for case in cases], candidates, notes))
        for some, note in zip(candidates, notes, strict=True):
            overrule(some, note)
        standing = [[candidate for candidate in some if not candidate.dropped] for some in candidates]
        eligible = list(map(self.pages.eligible, standing, notes))
        self._ranker.score(eligible, self._features.describe(notes, eligible, self._frequencies(cases, site)))
        links = list(map(self._chosen_links, cases, notes, standing, confirmed))
        return self.site_pages.replace_all(notes, standing, links)

    def _chosen_links(self, case: Case, note: ParsedNote, standing: list[Candidate], coded: Confirmed) -> list[Link]:
        context, pages = (
            NoteContext(note, standing, self.settings.held_terms, coded.names, coded.codes),
            self.lexicon.pages,
        )
        for candidate in standing if context.rules_out_pages else ():
            candidate.dropped = candidate.dropped or context.unsuitable(candidate.concept, pages[candidate.url].title)
        eligible = [candidate for candidate in standing if not candidate.dropped]
        discharge = case.discharge or is_discharge_summary(note)
        chosen = choose_set(eligible, note) if discharge else choose(eligible)
        chosen += self.site_pages.runners_up(eligible, chosen)
        self.pages.fit_time(chosen, note, discharge=discharge)
        return [link_for(candidate, pages[candidate.url], note, context) for candidate in chosen]

    def _links_by_search(self, queries: list[str]) -> list[Link]:
        found = retrieve(self.library, queries, hits_needed(self.library, MOST_LINKS))
        urls = [url for url in found if may_send(self.library, self.lexicon, url)][:MOST_LINKS]
        why = "This page shares words with your note."
        links = (link_to(self.library, self.lexicon, url, why, round(1 / rank, 3)) for rank, url in enumerate(urls, 1))
        return list(filter(None, links))


def _with_demographics(note: ParsedNote, case: Case) -> ParsedNote:
    stated = note.patient
    return replace(
        note, patient=replace(stated, age=stated.age if case.age is None else case.age, sex=case.sex or stated.sex)
    )


def _analysis(note: ParsedNote, candidates: list[Candidate], links: list[Link], versions: Versions) -> Analysis:
    return Analysis(
        links=tuple(links),
        attributes=tuple(term_frequencies(note)),
        versions=versions,
        age=note.patient.age,
        sex=note.patient.sex,
        deceased=note.patient.deceased,
        psychotherapy=note.psychotherapy,
        withheld=is_withheld(note),
        ruled_out=ruled_out(candidates),
        unmet=unmet_needs(candidates),
    )
