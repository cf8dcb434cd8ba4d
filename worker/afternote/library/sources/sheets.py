"""Reads the spreadsheets in which a site changes the vocabulary. A file's name tells which of the three it is."""

import re
from collections.abc import Callable, Iterator

from afternote.errors import PermanentError
from afternote.library.overlay import BlockedRow, Preference, Rule, SiteTerm
from afternote.library.records import canonical
from afternote.library.sources.lists import check_address, column_name, split_cell
from afternote.library.sources.markup import tidy
from afternote.links import SemanticType
from afternote.spreadsheets import decode_lines, read_rows

Cells = dict[str, str]

_KIND = re.compile(r"(?<![a-z])(terms|abbreviations|preferred|blocked)(?![a-z])")
_HEADINGS = {"abbreviation": "term", "meaning": "concept", "page": "url"}
_TYPES = [kind.value for kind in SemanticType if kind is not SemanticType.OTHER]


def is_sheet(name: str) -> bool:
    return _KIND.search(name.lower()) is not None


def read_sheet(name: str, content: bytes) -> Iterator[Rule]:
    """Raises PermanentError with the line of the first bad row."""
    required, optional, rule = _SHEETS[_KIND.findall(name.lower())[0]]
    for line, row in read_rows(decode_lines(content), required, _column, optional):
        cells = dict.fromkeys((*required, *optional), "") | {column: tidy(cell) for column, cell in row.items()}
        try:
            if missing := [column for column in required if not cells[column]]:
                raise ValueError(f"the row needs a `{missing[0]}`")
            yield rule(cells | {"context": row.get("context", "")}, f"{name}, line {line}")
        except ValueError as error:
            raise PermanentError(f"line {line}: {error}") from None


def _column(heading: str) -> str:
    name = column_name(heading).removesuffix("s")
    return _HEADINGS.get(name, name)


def _term(cells: Cells, place: str) -> Rule:
    kind = cells["type"].lower().replace(" ", "-")
    if kind and kind not in _TYPES:
        raise ValueError(f"`type` must be one of {', '.join(_TYPES)}")
    context = (tidy(word) for part in split_cell(cells["context"]) for word in part.split(","))
    return SiteTerm(
        place=place,
        term=cells["term"],
        concept=cells["concept"],
        type=SemanticType(kind) if kind else None,
        broader=cells["broader"],
        context=tuple(filter(None, context)),
    )


def _preference(cells: Cells, place: str) -> Rule:
    check_address("url", cells["url"])
    return Preference(place=place, concept=cells["concept"], url=canonical(cells["url"]))


def _block(cells: Cells, place: str) -> Rule:
    if cells["url"]:
        check_address("url", cells["url"])
    elif not cells["concept"]:
        raise ValueError("the row needs a `url` or a `concept`")
    return BlockedRow(place=place, url=canonical(cells["url"]), concept=cells["concept"])


_TERMS = (("term", "concept"), ("type", "broader", "context"), _term)
_SHEETS: dict[str, tuple[tuple[str, ...], tuple[str, ...], Callable[[Cells, str], Rule]]] = {
    "terms": _TERMS,
    "abbreviations": _TERMS,
    "preferred": (("concept", "url"), (), _preference),
    "blocked": ((), ("url", "concept"), _block),
}
