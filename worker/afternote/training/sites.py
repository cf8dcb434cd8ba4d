"""Training notes from sites with templates: a site's counts of lines, and plain notes wrapped in its blocks.

A site has few labelled notes, while the plain notes have labels but no templates, so `make_folds` joins the two. Each
choice is seeded by the note's id.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter
from random import Random

from msgspec.structs import replace

from afternote.language.lines import LineKind
from afternote.salience.lines import LineCounts, LineDigests, frequent_lines
from afternote.training.corpus import LabelledNote

# The shares of wrapped notes that get only a block or two, their blocks in another order, and a pasted handout.
FEW_BLOCKS, SHUFFLED, WITH_HANDOUT = 0.3, 0.4, 0.3
# The shares of notes that are sent as another system would: at a fixed width, in capitals, or with no blank lines.
HARD_WRAPPED, IN_CAPITALS, WITHOUT_GAPS = 0.3, 0.1, 0.25
_KEY = b"training"
_PRESCRIBES = re.compile(r"(?i)\b(?:start|new|discharge|change)")  # such a list would add needs that have no labels
_STORIES = ("HPI", "History of Present Illness", "Subjective:", "")
_ASSESSMENTS = ("Assessment", "Assessment/Plan:", "IMPRESSION AND PLAN", "Medical Decision Making", "Summary:")
_HANDOUT_HEADINGS = ("", "{}", "Patient Education", "{}: Care Instructions", "Learning about {}", "Information given")

Line = tuple[LineKind, str]
Handout = tuple[str, str]  # a title and a summary


def by_site(notes: Sequence[LabelledNote]) -> dict[str, list[LabelledNote]]:
    sites = defaultdict(list)
    for note in notes:
        if note.site:
            sites[note.site].append(note)
    return dict(sorted(sites.items()))


def line_counts(notes: Sequence[LabelledNote], stock: Sequence[LabelledNote] = ()) -> LineCounts | None:
    """What the refresh would publish after a site's unlabelled notes, each of another patient.

    The assessments of the `stock` notes are counted as if many of those patients had them too.
    """
    digests = LineDigests(_KEY)
    counted = [(note.id, digests.of(note.text)) for note in notes if not note.is_labelled]
    patients = [patient for patient, _ in counted]
    for note in stock:
        plan = digests.of("\n".join(text for kind, text in _lines(note) if kind is LineKind.ASSESSMENT))
        counted += [(patient, plan) for patient in patients[:: Random(note.id).choice((3, 30))]]
    found = frequent_lines(counted, _KEY)
    return LineCounts(found) if found else None


def wrapped(note: LabelledNote, frames: Sequence[LabelledNote], handouts: Sequence[Handout]) -> LabelledNote:
    """The note's text in place of the narrative and assessment of one of a site's notes. Both have line kinds."""
    dice = Random(note.id)
    frame, own = dice.choice(frames), _lines(note)
    if LineKind.ASSESSMENT not in note.line_kinds:  # among templates, a clinician's conclusions have a heading
        own = [(LineKind.ASSESSMENT, text) for text in (dice.choice(_ASSESSMENTS), *note.text.splitlines())]
    split = [kind for kind, _ in own].index(LineKind.ASSESSMENT)
    story = [(LineKind.NARRATIVE, dice.choice(_STORIES)), *own[:split]] if split else []
    parts = {LineKind.NARRATIVE: story, LineKind.ASSESSMENT: own[split:]}
    kept = 0.15 if dice.random() < FEW_BLOCKS else 1.0
    blocks: list[list[Line]] = []
    for kind, run in groupby(_lines(frame), itemgetter(0)):
        block = list(run)
        if kind in (LineKind.NARRATIVE, LineKind.ASSESSMENT):
            gap = [line for line in block[-1:] if not line[1].strip()]
            blocks.append(parts.pop(LineKind.NARRATIVE, []) + parts.pop(kind, []) + gap)
        elif dice.random() < kept and not (kind is LineKind.MEDICINES and any(_PRESCRIBES.search(t) for _, t in block)):
            blocks.append(block)
    blocks += parts.values()
    if dice.random() < SHUFFLED:
        for _ in range(3):
            blocks.insert(dice.randrange(len(blocks)), blocks.pop(dice.randrange(len(blocks))))
    if handouts and dice.random() < WITH_HANDOUT:
        blocks.append(_pasted(dice.choice(handouts), dice))
    return replace(_with_lines(note, list(chain(*blocks))), id=f"{note.id} in {frame.id}", site=frame.site)


def restyled(note: LabelledNote) -> LabelledNote:
    dice, lines = Random(f"{note.id} restyled"), _lines(note)
    if dice.random() < HARD_WRAPPED:
        width = dice.choice((65, 72, 80, 100))
        lines = [(kind, part) for kind, text in lines for part in _cut(text, width)]
    if dice.random() < IN_CAPITALS:
        lines = [(kind, text.upper()) for kind, text in lines]
    if dice.random() < WITHOUT_GAPS:
        lines = [line for line in lines if line[1].strip()]
    return _with_lines(note, lines)


def _pasted(handout: Handout, dice: Random) -> list[Line]:
    title, summary = handout
    sentences = re.split(r"(?<=[.?])\s+", " ".join(summary.split()))
    start, step = dice.choice((0, 0, len(sentences) // 2)), dice.randint(1, 3)
    paragraphs = [" ".join(sentences[at : at + step]) for at in range(start, start + dice.randint(1, 5), step)]
    return [(LineKind.INSTRUCTIONS, text) for text in (dice.choice(_HANDOUT_HEADINGS).format(title), *paragraphs)]


def _cut(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False) if len(text) > width else [text]


def _lines(note: LabelledNote) -> list[Line]:
    return list(zip(note.line_kinds, note.text.splitlines(), strict=True))


def _with_lines(note: LabelledNote, lines: list[Line]) -> LabelledNote:
    return replace(note, text="".join(f"{text}\n" for _, text in lines), line_kinds=tuple(kind for kind, _ in lines))
