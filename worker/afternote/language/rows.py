"""Reads a table row's status, result or relation, by the cells of `data/rows.toml`. `Parser` calls it after the cues.

A medicine's row is read by `medicine_lists`.
"""

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache

from afternote.language.findings import PROBLEMS, Finding, Modifier, ParsedNote
from afternote.language.words import DATA, RELATIVES, SPECIMENS
from afternote.library.vocabulary import expand
from afternote.links import SemanticType

LONGEST_ROW = 300  # characters
_CACHED_CELLS = 10_000
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b"
_DATE = re.compile(rf"\d+[/-]\d+[/-]\d+.*|(?:\d+[ -])?{_MONTH}.*")
_DATE_CELL = re.compile(r"\b(?:\d+[/-]\d+(?:[/-]\d+)?|(?:19|20)\d\d)\b")
_DATE_COLUMN = re.compile(r"\b(?:date )?(resol|noted|onset|start|diagnosed|recorded|effective)")
_NAMES_COLUMNS = re.compile(r"(?i)\b(?:problem|diagnosis|condition|name|noted|onset|date)\b")
# An item of a problem list: "Shingles (B02.9) - Resolved 04/2020", "Gout [Inactive]".
_ENDS_IN_STATUS = re.compile(r"(?i)[-\u2013—\[(] ?(?:resolved|inactive)(?: on| in)?[\d\W]*$")
_ITEM_GAP = re.compile(r" [-\u2013—] |[\[(](?=[A-Za-z])|(?<=[a-z])[\])]|[,:;] (?=[Ss]tatus)")
# What may stand around a cell's word: "Status: Resolved on 3/1/19", "Not done - patient refused", "Negative (final)".
_AROUND_WORD = re.compile(
    r"^(?:status|result|problem|order):? |(?<=[a-z]{3})[:;,]?(?: on| in)? "
    rf"(?:\d+[/-]\w|\d{{4}}$|{_MONTH}\W+\d|[(\[]|- |by |per |due to ).*"
)
_RULES = tomllib.loads((DATA / "rows.toml").read_text(encoding="utf-8"))
_STATUSES, _RESULTS = (
    {cell: name for name, cells in _RULES[table].items() for one in re.split(r"[;\n]", cells) for cell in expand(one)}
    for table in ("status", "result")
)
_MODIFYING = frozenset({*_RESULTS, *(cell for cell, name in _STATUSES.items() if name != "affirmed")})
_WHICH_RELATIVE = frozenset(("maternal", "paternal", "half", "natural", "birth", "(m)", "(p)"))
_BY_ITS_ROW = Modifier(0, 0)


def mark_rows(note: ParsedNote) -> None:
    lines, number, cells = note.lines.texts, -1, [""]
    if "Resol" in note.text or "RESOL" in note.text:
        ended = set(_with_an_end_date(lines))
        for finding in note.findings if ended else ():
            if finding.line in ended and finding.concept.type in PROBLEMS:
                finding.modifiers.setdefault("inactive", _BY_ITS_ROW)
    for finding in note.findings:
        if finding.concept.type is SemanticType.MEDICINE:
            continue
        if finding.line != number:
            line = lines[number := finding.line]
            is_row = len(line) < LONGEST_ROW and ("  " in line or "\t" in line or "|" in line) and ".  " not in line
            if len(line) < LONGEST_ROW and _is_item_with_status(line, finding.sentence.section.name):
                line, is_row = _ITEM_GAP.sub("|", line), True
            cells = _cells(line) if is_row else []
        if cells:
            _mark(finding, note.tokens[finding.start].text.lower(), cells)


def _is_item_with_status(line: str, section: str) -> bool:
    """Outside a problem list, "Sepsis - resolved" is a diagnosis of this visit."""
    return "tatus:" in line or (section == "problems" and bool(_ENDS_IN_STATUS.search(line)))


def _with_an_end_date(lines: list[str]) -> Iterator[int]:
    """The rows with a date in a column such as "Resolved Date", which is the last of a table's dates."""
    dates = 0  # that a row must have
    for number, line in enumerate(lines):
        if not dates and "esol" not in line and "ESOL" not in line:
            continue
        if not ("  " in line or "\t" in line or "|" in line) or len(line) > LONGEST_ROW:
            dates = 0
        elif dates and len(_DATE_CELL.findall(line)) >= dates:
            yield number
        elif ("Resol" in line or "RESOL" in line) and not _DATE_CELL.search(line):
            columns = _DATE_COLUMN.findall(line.lower())
            dates = (
                len(columns) if columns and columns[-1].startswith("resol") and _NAMES_COLUMNS.search(line) else dates
            )


def _cells(line: str) -> list[str]:
    """The row's cells, or an empty list if none of them gives a modifier."""
    line = line.lower().replace("|", "  ").replace("\t", "  ")
    cells = list(map(_bare, filter(None, line.split("  "))))
    return cells if not _MODIFYING.isdisjoint(cells) or not RELATIVES.isdisjoint(line.split()) else []


@lru_cache(_CACHED_CELLS)
def _bare(cell: str) -> str:
    return _AROUND_WORD.sub("", cell.strip(" *."))


def _mark(finding: Finding, word: str, cells: list[str]) -> None:
    own = next((place for place, cell in enumerate(cells) if word in cell), len(cells))
    later = [cell for cell in cells[own + 1 :] if cell and not (_DATE.fullmatch(cell) or cell in SPECIMENS)]
    # A later "Negative" is more often the reference range, so a result counts only in the next cell.
    result = _RESULTS.get(later[0]) if later else None
    status = result or next(filter(None, map(_STATUSES.get, later)), None)
    if not status and 0 < own < len(cells) and _STATUSES.get(cells[0]) in ("inactive", "denied"):
        status = _STATUSES[cells[0]]  # the table's first column
    if status == "denied" and result and finding.concept.type is SemanticType.TEST:
        return  # the test was done, whatever it showed
    if status == "affirmed":
        if result:
            finding.modifiers.setdefault(status, _BY_ITS_ROW)
            if finding.modifiers.get("denied", _BY_ITS_ROW).start >= finding.end:
                del finding.modifiers["denied"]
    elif status == "over":
        if finding.concept.type in PROBLEMS:
            finding.modifiers.setdefault("inactive", _BY_ITS_ROW)
    elif status:
        finding.modifiers.setdefault(status, _BY_ITS_ROW)
    if any(map(_is_relative, cells)):
        finding.modifiers.setdefault("family", _BY_ITS_ROW)


def _is_relative(cell: str) -> bool:
    words = set(cell.replace(",", " ").split()) - _WHICH_RELATIVE
    return bool(words) and words <= RELATIVES
