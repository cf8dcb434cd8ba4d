r"""Short model-written notes, each with what its patient must and must not be sent.

A line of a file in `cases/` is `note => expectations`, with `\n` and `\t` for line breaks and tabs. Each expectation is
a sign and a pattern for a title or concept: `+` released, `!` held, `?` either, `-` not linked, `/` not released.
"""

import re
from pathlib import Path

import pytest

from afternote.notes import NoteEvent, Outcome
from afternote.policy.holds import link_holds, note_holds

SIGNED = NoteEvent(outcome=Outcome.PROCESSED, signed=True)
ALLOWED = {"+": [{False}], "!": [{True}], "?": [{True}, {False}, {True, False}], "-": [set()], "/": [set(), {True}]}


def cases(file):
    for line in file.read_text("utf-8").splitlines():
        if line and not line.startswith("# "):
            text, expected = line.split(" => ")
            yield text.replace(r"\n", "\n").replace(r"\t", "\t"), expected.split("; ")


def faults(linker, text, expected):
    analysis = linker.link(text)
    on_all = note_holds(SIGNED, analysis, linker.settings)
    held = {f"{link.page.title} / {link.concept}": bool(on_all or link_holds(link)) for link in analysis.links}
    for one in expected:
        if {is_held for name, is_held in held.items() if re.search(one[1:], name, re.IGNORECASE)} not in ALLOWED[
            one[0]
        ]:
            yield f"{one} in {text!r}, which has {held}"


@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("cases").glob("*.txt")), ids=lambda file: file.stem)
def test_each_note_gets_what_it_should(linker, file):
    assert [fault for case in cases(file) for fault in faults(linker, *case)] == []
