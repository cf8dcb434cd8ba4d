"""A table as text, whichever format drew it: a line for each row, unless it only lays out sections side by side."""

import re
from itertools import pairwise, zip_longest

from afternote.intake.attachments.symbols import TICKED, UNTICKED

Row = list[str]

_LONGEST_ROW = 500  # characters; a longer row lays out a page, and keeps its lines
_TICK_OR_HEADING = re.compile(r"yes|x|\[x\]|\W", re.IGNORECASE)
_HEADING = re.compile(
    r"(?!no\b|see\b)(?:[a-z'’/&]+ ){0,4}?"
    r"(?:history|[hdr]x|a/p|[fs]hx?|p[ms]hx?|hpi|ros|illness|allergies|medications|medicines|meds|assessments?|impressions?"
    r"|diagnos[ie]s|plan|problems|conditions|list|complaints?|exam(?:ination)?|vitals|signs|systems|orders|procedures"
    r"|instructions|follow.?up|immuni[sz]ations|[os]u?bjective|findings|summary|labs|relatives|recommendations)"
    r"(?: today)?[ \t]*(?::|\n|$)|[a-z][a-z /&]{2,30}:[ \t]*(?:\n|$)",
    re.IGNORECASE,
)
_RULING_OUT = re.compile(r"famil|allerg|past|[fp]m?hx?\b|immuni", re.IGNORECASE)
_COMMENTING = re.compile(r"plan|instruction|finding|order|recommend|summary|follow|assessment", re.IGNORECASE)
_SAID_OF_A_ROW = re.compile(
    r"(?:\w+ )?(?:(?:grand)?(?:mother|father)|sister|brother|son|daughter|aunt|uncle)|yes|no|negative|positive"
    r"|(?:resolved|ruled out|not done|stop|discontinue)\b.*",
    re.IGNORECASE,
)
_RESOLVED_ON = re.compile(r"date resolved|(?:resolved|resolution)(?: date| on)?", re.IGNORECASE)
_WRAP = re.compile(r"\s*\n\s*+(?=[a-z(])")


def table_text(rows: list[Row]) -> str:
    starts = [at for at, row in enumerate(rows) if at and (_is_row_of_headings(row) or len(row) != len(rows[at - 1]))]
    blocks = (rows[start:end] for start, end in pairwise([0, *starts, len(rows)]) if start < end)
    return "\n".join(filter(None, (by_column(each) if are_sections(each) else _by_row(each) for each in blocks)))


def are_sections(rows: list[Row]) -> bool:
    """Whether the columns are sections side by side. Those of a table of records must stay together, row by row."""
    if not _is_row_of_headings(rows[0]) or any(_SAID_OF_A_ROW.fullmatch(cell) for row in rows[1:] for cell in row):
        return False
    labels = " ".join(cell.partition("\n")[0] for cell in rows[0])
    return len(rows) == 1 or bool(_RULING_OUT.search(labels)) or not _COMMENTING.search(labels)


def _is_row_of_headings(cells: Row) -> bool:
    """Whether each cell begins a section, which read across would run into its neighbour."""
    filled = list(filter(None, cells))
    return len(filled) > 1 and all(map(_HEADING.match, filled))


def by_column(rows: list[Row]) -> str:
    columns = ("\n".join(filter(None, column)) for column in zip_longest(*rows, fillvalue=""))
    return "\n" + "\n\n".join(filter(None, columns)) + "\n"


def _by_row(rows: list[Row]) -> str:
    """A date under "Resolved" is spelt out, since its line is read without the heading."""
    if column := next((at for at, label in enumerate(rows[0]) if _RESOLVED_ON.fullmatch(label)), 0):
        rows = [[*row, "Resolved"] if any(map(str.isdigit, row[column][:20])) else row for row in rows]
    return "\n".join(filter(None, map(_row_text, rows)))


def _row_text(cells: Row) -> str:
    filled = list(filter(None, cells))
    blocks = [cell for cell in filled if "\n" in cell]
    if len(filled) == 1 or (blocks and (sum(map(len, filled)) > _LONGEST_ROW or any(map(_HEADING.match, blocks)))):
        return "\n".join(filled)
    if (
        cells[:1] == filled[:1]
        and len(filled) % 4 == 0
        and all((cell in (TICKED, UNTICKED)) == (at % 2 == 0) for at, cell in enumerate(filled))
    ):
        return "\n".join(f"{box} {_one_line(label)}" for box, label in zip(filled[::2], filled[1::2], strict=True))
    # A tick means what its column's heading says, so such rows keep their empty cells.
    has_columns = len(cells) > 2 and any(map(_TICK_OR_HEADING.fullmatch, cells))
    return " | ".join(map(_one_line, cells if has_columns else filled))


def _one_line(cell: str) -> str:
    """A new line that begins a new statement becomes a semicolon, so that a denial does not run into it."""
    return "; ".join(filter(None, (" ".join(line.split()) for line in _WRAP.sub(" ", cell).split("\n"))))
