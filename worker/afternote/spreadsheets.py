"""CSV as spreadsheet programs read and save it.

The library and evaluation read users' sheets here, and reports write theirs. A sheet that cannot be read is an error
that names the cause.
"""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from afternote.charsets import decode
from afternote.errors import PermanentError

_HEADER_ROWS = 30  # how far down a sheet's header may be


def write_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV with the byte order mark by which Excel recognises UTF-8. No cell can act as a formula."""
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows([_escape_formulas(str(cell)) for cell in row] for row in rows)
    return out.getvalue().encode("utf-8-sig", errors="replace")


def decode_lines(content: bytes) -> list[str]:
    """The lines of a file in any of the encodings that spreadsheet programs save in."""
    return io.StringIO(decode(content, None), newline=None).readlines()


def read_rows(
    lines: list[str], required: Sequence[str], column: Callable[[str], str], optional: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with its line number. `column` turns a heading into a column's name."""
    delimiter, header_line, columns = _header(lines, required, optional, column)
    if twice := [name for name in (*required, *optional) if columns.count(name) > 1]:
        raise PermanentError(f"line {header_line}: the column `{twice[0]}` appears twice")
    reader = csv.reader(lines[header_line:], delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            number = header_line + reader.line_num
            if any(map(str.strip, cells[len(columns) :])):
                raise PermanentError(f"line {number}: more cells than the header has; quote any with {delimiter!r}")
            if any(map(str.strip, cells)) and list(map(column, cells)) != columns:
                yield number, dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise PermanentError(f"line {header_line + reader.line_num}: {error}; check its quotes") from None


def _header(
    lines: list[str], required: Sequence[str], optional: Sequence[str], column: Callable[[str], str]
) -> tuple[str, int, list[str]]:
    """Excel's delimiter depends on the locale, and a sheet often has a title above its header."""
    for number, line in enumerate(islice(lines, _HEADER_ROWS), 1):
        for delimiter in ",;\t|":
            columns = [column(cell) for cell in next(csv.reader([line[:10_000]], delimiter=delimiter), [])]
            if set(required) <= set(columns) and not set(columns).isdisjoint((*required, *optional)):
                return delimiter, number, columns
    names = " and ".join(f"`{name}`" for name in required) or " or ".join(f"`{name}`" for name in optional)
    raise PermanentError(f"found no header row with the columns {names}")


def _escape_formulas(text: str) -> str:
    # Where the locale's delimiter is a semicolon, Excel starts a new cell at each one, whatever the quotes.
    parts = "".join(each if each.isprintable() else " " for each in text).split(";")
    return ";".join(f"'{part}" if _is_formula(part) else part for part in parts)


def _is_formula(text: str) -> bool:
    return unicodedata.normalize("NFKC", text).lstrip(' "').startswith(("=", "+", "-", "@"))
