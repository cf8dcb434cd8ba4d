"""Spells out the answers of forms that have ticks in a Yes or a No column, before the text is tokenised."""

import re
from collections.abc import Iterator

_HEADER = re.compile(r"\b(yes)[ \t|]+(no)\b|\b(no)[ \t|]+(yes)\b|(?-i:\b(Y)[ \t|]+(N)[ \t|]*$)", re.IGNORECASE)
_Y_THEN_N = re.compile(r"Y[ \t|]+N")
_TICK = re.compile(r"(?<![^\s|])(?:[xX✓✔√☒☑]|\[[xX]\])(?![^\s|])")
_UNTICKED = re.compile(r"[☐□|]|\[ ?\]")
_AMID_WORDS = re.compile(r"[^\s|] x [^\s|]", re.IGNORECASE)
_UNKNOWN = "n/a"  # for a row whose columns were lost, as in a PDF's text


def with_answers(text: str) -> str:
    """The text with each ticked row spelled out: "Asthma: no"."""
    if not ("Yes" in text or "YES" in text or "yes" in text or _Y_THEN_N.search(text)):
        return text
    lines = text.splitlines()
    if not any(_HEADER.search(line) for line in lines if "yes" in line.lower() or _Y_THEN_N.search(line)):
        return text
    return "\n".join(_answered(lines))


def _answered(lines: list[str]) -> Iterator[str]:
    header: re.Match[str] | None = None
    for line in lines:
        tick = _TICK.search(line)
        if found := _HEADER.search(line):
            header = None if tick else found
            line += "" if tick or line.rstrip().endswith(".") else "."  # or its "No" would deny the first row
        elif header and tick and _is_row(line, tick):
            before, after = (_UNTICKED.sub(" ", side).strip() for side in (line[: tick.start()], line[tick.end() :]))
            line = f"{before or after}: {_answer(header, line, tick)}; {after if before else ''}"
        elif line.strip().endswith(":"):
            header = None
        yield line


def _is_row(line: str, tick: re.Match[str]) -> bool:
    """In prose, as in "cough x 3 days", an x has a word close on each side."""
    return not (tick.start() > 1 and _AMID_WORDS.match(line, tick.start() - 2))


def _answer(header: re.Match[str], line: str, tick: re.Match[str]) -> str:
    separator = next((mark for mark in "|\t" if mark in header[0]), None)
    for group, word in enumerate(header.groups(), 1):
        if word and separator:
            if header.string.count(separator, 0, header.start(group)) == line.count(separator, 0, tick.start()):
                return word
        elif word and header.start(group) - 1 <= tick.start() <= header.end(group) and "  " in line:
            return word
    return _UNKNOWN
