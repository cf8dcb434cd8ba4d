"""The studies of the links themselves: with and without a site's counts, by query strategy, and at a skewed site."""

from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import get_args

from afternote.evaluation.adaptation_study import RESULTS
from afternote.evaluation.report import Table
from afternote.evaluation.scoring import DEPTH, average_precision, score_links
from afternote.language.crf import Tagger
from afternote.library.records import SITE
from afternote.library.search import Query
from afternote.linking.linker import BATCH, Case, Linker
from afternote.linking.strategies import queries_for, retrieve
from afternote.links import Analysis
from afternote.notes import NoteEvent, Outcome
from afternote.policy.plan import plan_links
from afternote.salience.frequencies import ALL_NOTES, Counts, SiteSnapshot, Snapshot, count
from afternote.settings.linking import Strategy
from afternote.training.corpus import LabelledNote
from afternote.training.sites import by_site, line_counts

SKEWED_SITE_NOTES = 100_000
HITS_A_CONCEPT = 5
_SIGNED = NoteEvent(outcome=Outcome.PROCESSED, signed=True)
_HEART = frozenset(
    SITE + page for page in ("heartfailure.html", "coronaryarterydisease.html", "atrialfibrillation.html")
)


def figures(linker: Linker, notes: Sequence[LabelledNote], snapshot: Snapshot | None = None) -> dict[str, float]:
    return _figures(linker, notes, _analyses(linker, notes, snapshot))


def study_product(
    linker: Linker, notes: Sequence[LabelledNote], others: Sequence[LabelledNote], unlabelled: Sequence[LabelledNote]
) -> Table:
    """A site's notes are also scored with the counts of its `unlabelled` ones."""
    rows = {"Afternote": figures(linker, notes)}
    counts = {name: _site_counts(linker, site) for name, site in by_site(unlabelled).items()}
    if counted := {name: site for name, site in by_site(notes).items() if name in counts}:
        analyses = [found for name, site in counted.items() for found in _analyses(linker, site, counts[name])]
        rows["with each site's counts"] = _figures(linker, list(chain(*counted.values())), analyses)
    if skewed := _cardiology_counts(linker, others):
        rows["at a site that sees only heart disease"] = figures(linker, notes, skewed)
    return Table.of("links", f"Links for {len(notes)} notes, with library {linker.library.version}", rows)


def _analyses(linker: Linker, notes: Sequence[LabelledNote], snapshot: Snapshot | None = None) -> list[Analysis]:
    batches = ([Case(note.text) for note in notes[at : at + BATCH]] for at in range(0, len(notes), BATCH))
    return [found.analysis for cases in batches for found in linker.explain_all(cases, snapshot)]


def _figures(linker: Linker, notes: Sequence[LabelledNote], analyses: Sequence[Analysis]) -> dict[str, float]:
    plans = [plan_links(_SIGNED, analysis, linker.settings).links[:DEPTH] for analysis in analyses]
    held = [bool(link.holds) for plan in plans for link in plan]
    scores = score_links(notes, [[link.page.url for link in plan] for plan in plans])
    return scores | {"held": fmean(held or [0])}


def _site_counts(linker: Linker, notes: Sequence[LabelledNote]) -> Snapshot:
    attributes = count((("", found.attributes) for found in _analyses(linker, notes)), "")
    return SiteSnapshot(notes[0].site, attributes.counts, line_counts(notes))


def _cardiology_counts(linker: Linker, others: Sequence[LabelledNote]) -> Snapshot | None:
    """The counts of the notes that call for a page on heart disease, grown until they swamp the shipped ones."""
    analyses = _analyses(linker, others)
    cardiac = [("", found.attributes) for found in analyses if any(link.page.url in _HEART for link in found.links)]
    if not cardiac:
        return None
    growth = SKEWED_SITE_NOTES // len(cardiac)
    frequency = {name: found * growth for name, found in count(cardiac, "").counts[ALL_NOTES].frequency.items()}
    return Snapshot("cardiology", {ALL_NOTES: Counts(len(cardiac) * growth, frequency)})


def study_strategies(linker: Linker, notes: Sequence[LabelledNote]) -> Table:
    tagger = Tagger(linker.model.evidence.crf)
    parsed = [linker.parser.parse(note.text) for note in notes]
    key_words = list(map(tagger.key_words, parsed))
    rows = {}
    for strategy in get_args(Strategy):
        if strategy == "per-concept":
            results = [_per_concept_results(linker, note) for note in notes]
            shown = figures(linker, notes)
        else:
            queries = (queries_for(strategy, note, words) for note, words in zip(parsed, key_words, strict=True))
            results = [retrieve(linker.library, texts, RESULTS) for texts in queries]
            shown = score_links(notes, results)
        precisions = [average_precision(n, urls) for n, urls in zip(notes, results, strict=True) if n.needs]
        rows[strategy] = {"MAP": fmean(precisions or [0])} | {name: shown[name] for name in ("nDCG", "misleading")}
    return Table.of("strategies", "Query strategies", rows, ("MAP", "nDCG"))


def _per_concept_results(linker: Linker, note: LabelledNote) -> list[str]:
    """MAP rewards every page of a need, so the concepts' own pages are followed by the hits of a query for each."""
    ranked = sorted((c for c in linker.explain(note.text).candidates if c.score), key=lambda c: -c.score)
    likely = [candidate for candidate in ranked if candidate.relevance >= 0.5]
    hits = linker.library.search([Query(c.concept.name, HITS_A_CONCEPT, names_only=True) for c in likely])
    listed = (choice.url for candidate in likely for choice in candidate.concept.pages if not choice.tag)
    urls = (*(c.url for c in likely), *listed, *(hit.url for found in hits for hit in found), *(c.url for c in ranked))
    return list(dict.fromkeys(urls))
