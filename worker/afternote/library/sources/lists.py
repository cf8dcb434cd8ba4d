"""Reads a list of pages, such as a hospital's catalogue, from CSV or JSON Lines. A bad row is named by its line."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from afternote.errors import PermanentError
from afternote.library.records import WEB_ADDRESS, PageRecord, canonical, is_web_address
from afternote.library.sources.markup import tidy, without_html
from afternote.links import Page
from afternote.spreadsheets import decode_lines, read_rows

_CODING_WORDS = re.compile(
    r"(?i)\b(unspecified( (part|site|organism))?|other( specified)?|left|right|bilateral)\b"
    r"|, (initial|subsequent|site not|not).*| without .*"
)

Address = Annotated[str, Meta(description="An http or https address.", extra_json_schema={"pattern": WEB_ADDRESS})]


class PageRow(msgspec.Struct, frozen=True):
    """One English page in a list of pages."""

    url: Address
    title: Annotated[str, Meta(min_length=1, description="What the patient sees.")]
    synonyms: Annotated[tuple[str, ...], Meta(description="The ways that notes name the page's subject.")] = ()
    summary: Annotated[str, Meta(description="Plain text, for search. Its first words may name the subject.")] = ""
    language: Annotated[str, Meta(description="English. A Spanish page goes in `spanish_url`.")] = "en"
    spanish_url: Address | None = None
    spanish_title: Annotated[str, Meta(description="The title of the page at `spanish_url`.")] = ""
    icd10: Annotated[tuple[str, ...], Meta(description="ICD-10-CM codes of the page's subject.")] = ()
    rxnorm: Annotated[tuple[str, ...], Meta(description="RxNorm codes of the page's medicine.")] = ()


def read_json_lines(content: bytes) -> Iterator[PageRecord]:
    for number, line in enumerate(decode_lines(content), 1):
        if line.strip():
            try:
                row = msgspec.json.decode(line, type=dict[str, Any])
            except (ValueError, RecursionError) as error:
                raise PermanentError(f"line {number}: expected one JSON object a line: {error}") from None
            yield _record({column_name(name): value for name, value in row.items()}, number)


def read_csv(content: bytes) -> Iterator[PageRecord]:
    for number, row in read_rows(decode_lines(content), ("url", "title"), column_name, PageRow.__struct_fields__):
        yield _record(row, number)


def column_name(name: str) -> str:
    column = "_".join(re.findall(r"[^\W_]+", name.lower()))
    if re.fullmatch(r"icd_?10(_?cm)?(_codes?)?", column):
        return "icd10"
    if re.fullmatch(r"(rx_?norm|rx_?cuis?)(_(codes?|ids?|cuis?))?", column):
        return "rxnorm"
    return "synonyms" if column == "synonym" else column


def check_address(column: str, url: str) -> None:
    if not is_web_address(url):
        raise ValueError(f"`{column}` must begin with http:// or https://, with no login, and %20 for a space")


def _record(values: dict[str, Any], line: int) -> PageRecord:
    try:
        row = _row(values)
    except ValueError as error:
        raise PermanentError(f"line {line}: {error}") from None
    return PageRecord(
        canonical(row.url),
        row.title,
        synonyms=tuple(filter(None, map(tidy, row.synonyms))),
        summary=row.summary,
        spanish=Page(canonical(row.spanish_url), row.spanish_title or row.title, "es") if row.spanish_url else None,
        coded_names=tuple(filter(None, map(_icd10_name, row.icd10))),
        rxnorm=row.rxnorm,
    )


def _icd10_name(code: str) -> str:
    """The subject of a code, or of the longest start of it that this year's ICD-10-CM has."""
    import simple_icd_10_cm as icd  # it takes seconds to load

    code = code.upper().replace(".", "")
    known = next((code[:size] for size in range(len(code), 2, -1) if icd.is_valid_item(code[:size])), None)
    return _CODING_WORDS.sub("", icd.get_description(known)).strip() if known else ""


def _row(values: dict[str, Any]) -> PageRow:
    for name in ("title", "spanish_title", "synonyms", "summary"):
        if isinstance(text := values.get(name), str):
            values[name] = without_html(text)
    if isinstance(synonyms := values.get("synonyms"), str):
        values["synonyms"] = split_cell(synonyms)
    values["icd10"] = re.findall(r"(?i)\b[A-Z]\d[\w.]+", str(values.get("icd10") or ""))
    values["rxnorm"] = _rxnorm_codes(str(values.get("rxnorm") or ""))
    tidied = {name: tidy(value) if isinstance(value, str) else value for name, value in values.items()}
    if missing := [name for name in ("url", "title") if not tidied.get(name)]:
        raise ValueError(f"a page needs a `{missing[0]}`")
    row = msgspec.convert({name: value for name, value in tidied.items() if value not in (None, "")}, PageRow)
    for name, url in (("url", row.url), ("spanish_url", row.spanish_url)):
        if url is not None:
            check_address(name, url)
    if not re.fullmatch(r"en|eng|english|en[-_]\w+", row.language.lower()):
        raise ValueError("a row is for an English page; give its Spanish version in `spanish_url` and `spanish_title`")
    return row


def _rxnorm_codes(cell: str) -> list[str]:
    if re.search(r"(?i)\de[+-]?\d|^\s*\d{1,3}([,.\s]\d{3})+\s*$", cell):
        raise ValueError(f"`rxnorm` has “{cell}”, which looks like a formatted number; format the column as text")
    return [str(int(code)) for code in re.findall(r"(?<![\d.])\d{2,9}(?!\d)", cell)]


def split_cell(cell: str) -> Any:
    if cell.lstrip().startswith('["'):
        return msgspec.json.decode(cell)
    # Not at commas: "Diabetes, gestational" would make the page a match for all diabetes.
    return [] if cell.strip() == "[]" else re.split(r"[;|\n]", cell)
