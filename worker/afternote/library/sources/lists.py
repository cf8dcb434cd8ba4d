"""Lists of pages in JSON Lines or CSV, which is how a hospital adds its own handouts."""

import io
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from afternote.errors import PermanentError
from afternote.library.records import WEB_ADDRESS, PageRecord, canonical, is_web_address
from afternote.library.sources.markup import tidy
from afternote.links import Page
from afternote.spreadsheets import read_rows

Address = Annotated[str, Meta(description="An http or https address.", extra_json_schema={"pattern": WEB_ADDRESS})]


class PageRow(msgspec.Struct, frozen=True):
    """One English page in a list of pages."""

    url: Address
    title: Annotated[str, Meta(min_length=1, description="What the patient sees.")]
    synonyms: Annotated[tuple[str, ...], Meta(description="The ways that notes name the page's subject.")] = ()
    summary: Annotated[str, Meta(description="Plain text, for search only.")] = ""
    language: Annotated[str, Meta(description="English. A Spanish page goes in `spanish_url`.")] = "en"
    spanish_url: Address | None = None
    spanish_title: Annotated[str, Meta(description="The title of the page at `spanish_url`.")] = ""


def read_json_lines(content: bytes) -> Iterator[PageRecord]:
    for number, line in enumerate(_decode(content), 1):
        if line.strip():
            try:
                row = msgspec.json.decode(line, type=dict[str, Any])
            except (ValueError, RecursionError) as error:
                raise PermanentError(f"line {number}: expected one JSON object a line: {error}") from None
            yield _entry({_column(name): value for name, value in row.items()}, number)


def read_csv(content: bytes) -> Iterator[PageRecord]:
    for number, row in read_rows(_decode(content).readlines(), ("url", "title"), _column, PageRow.__struct_fields__):
        yield _entry(row, number)


def _decode(content: bytes) -> io.StringIO:
    try:
        return io.StringIO(content.decode("utf-8-sig"), newline=None)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PermanentError(f'line {line}: not UTF-8; in Excel, save it as "CSV UTF-8"') from None


def _column(name: str) -> str:
    column = "_".join(re.findall(r"[^\W_]+", name.lower()))
    return "synonyms" if column == "synonym" else column


def _entry(values: dict[str, Any], line: int) -> PageRecord:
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
    )


def _row(values: dict[str, Any]) -> PageRow:
    if isinstance(synonyms := values.get("synonyms"), str):
        values["synonyms"] = _split(synonyms)
    tidied = {name: tidy(value) if isinstance(value, str) else value for name, value in values.items()}
    if missing := [name for name in ("url", "title") if not tidied.get(name)]:
        raise ValueError(f"a page needs a `{missing[0]}`")
    row = msgspec.convert({name: value for name, value in tidied.items() if value not in (None, "")}, PageRow)
    for name, url in (("url", row.url), ("spanish_url", row.spanish_url)):
        if url is not None and not is_web_address(url):
            raise ValueError(f"`{name}` must begin with http:// or https://, with no login, and %20 for a space")
    if not re.fullmatch(r"en|eng|english|en[-_]\w+", row.language.lower()):
        raise ValueError("a row is for an English page; give its Spanish version in `spanish_url` and `spanish_title`")
    return row


def _split(cell: str) -> Any:
    if cell.lstrip().startswith('["'):
        return msgspec.json.decode(cell)
    # Not at commas: "Diabetes, gestational" would make the page a match for all diabetes.
    return [] if cell.strip() == "[]" else re.split(r"[;|\n]", cell)
