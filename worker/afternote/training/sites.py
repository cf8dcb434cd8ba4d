"""Training notes from sites with templates: a site's counts of lines, and plain notes wrapped in its blocks.

`Trainer` wraps notes because a site has few labelled ones, while the plain notes have labels but no templates.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from random import Random

from msgspec.structs import replace

from afternote.language.lines import LineKind
from afternote.salience.lines import LineCounts, LineDigests, frequent_lines
from afternote.training.corpus import LabelledNote

FEW_BLOCKS = 0.3  # the share of wrapped notes that get only a block or two
_KEY = b"training"
_PRESCRIBES = re.compile(r"(?i)\b(?:start|new|discharge|change)")  # such a list would add needs that have no labels

Line = tuple[LineKind, str]


def by_site(notes: Sequence[LabelledNote]) -> dict[str, list[LabelledNote]]:
    sites = defaultdict(list)
    for note in notes:
        if note.site:
            sites[note.site].append(note)
    return dict(sorted(sites.items()))


def line_counts(notes: Sequence[LabelledNote]) -> LineCounts | None:
    """What the refresh would publish after a site's unlabelled notes, each of another patient."""
    digests = LineDigests(_KEY)
    found = frequent_lines(((note.id, digests.of(note.text)) for note in notes if not note.is_labelled), _KEY)
    return LineCounts(found) if found else None


def wrapped(note: LabelledNote, frames: Sequence[LabelledNote]) -> LabelledNote:
    """The note's text in place of the narrative and assessment of one of a site's notes. Both have line kinds."""
    dice = Random(note.id)
    frame, own = dice.choice(frames), _lines(note)
    split = note.line_kinds.index(LineKind.ASSESSMENT) if LineKind.ASSESSMENT in note.line_kinds else len(own)
    parts = {LineKind.NARRATIVE: own[:split], LineKind.ASSESSMENT: own[split:]}
    kept = 0.15 if dice.random() < FEW_BLOCKS else 1.0
    lines: list[Line] = []
    for kind, run in groupby(_lines(frame), key=lambda line: line[0]):
        block = list(run)
        if kind in (LineKind.NARRATIVE, LineKind.ASSESSMENT):
            lines += parts.pop(LineKind.NARRATIVE, []) + parts.pop(kind, [])
            lines += [line for line in block[-1:] if not line[1].strip()]
        elif dice.random() < kept and not (kind is LineKind.MEDICINES and any(_PRESCRIBES.search(t) for _, t in block)):
            lines += block
    lines += [line for part in parts.values() for line in part]
    text = "".join(f"{line}\n" for _, line in lines)
    return replace(
        note, id=f"{note.id} in {frame.id}", site=frame.site, text=text, line_kinds=tuple(k for k, _ in lines)
    )


def _lines(note: LabelledNote) -> list[Line]:
    return list(zip(note.line_kinds, note.text.splitlines(), strict=True))
