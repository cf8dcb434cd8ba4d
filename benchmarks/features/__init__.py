"""`--features`: every other feature through its interface, on a small input, a usual one and ten times that."""

from benchmarks.features import catalogue, files, handouts, operating, reviewing, visits
from benchmarks.features.timing import Scenario

FEATURES = {
    "formats": Scenario(files.formats, f"{files.NOTES} notes of {{}} words", small=5, usual=450),
    "long-notes": Scenario(files.long_notes, "4 notes of {} characters", small=100, usual=100_000),
    "one-note": Scenario(files.one_note, "{} words", small=5, usual=4500),
    "handouts": Scenario(handouts.handouts, f"{handouts.HANDOUTS} of {{}} links", small=1, usual=6),
    "batches": Scenario(files.batches, "{} messages", small=1, usual=200),
    "training": Scenario(files.training, "{} labelled notes", small=25, usual=70),
    "catalogue": Scenario(catalogue.catalogue, "{} pages of the site's", small=20, usual=2000),
    "visits": Scenario(visits.visits, f"{visits.PATIENTS} patients with {{}} notes each", small=2, usual=17),
    "reviewing": Scenario(reviewing.reviewing, "{} notes in review", small=20, usual=500),
    "operating": Scenario(operating.operating, "{} notes, as many failed", small=20, usual=2000),
}
