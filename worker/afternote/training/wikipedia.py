"""Wikipedia articles with their links, which stand in for key concepts in the source domain.

A file of articles is gzipped JSON Lines, each with `title`, `url`, `categories` and the paragraphs' `html`.
"""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode, urljoin

import msgspec
from lxml import etree

from afternote.errors import PermanentError, TransientError
from afternote.http import Response, reply_of
from afternote.library.sources.markup import Element, parse_html
from afternote.library.web import Downloader, NotFoundError

PAUSE_SECONDS = 0.5

_NOT_PROSE = ("sup", "style", "script", "math")
_NOT_AN_ARTICLE = re.compile(r"(?:Category|File|Help|Image|Portal|Special|Talk|Template|User|Wikipedia)(?:[ _]talk)?:")


class Paragraph(msgspec.Struct, frozen=True):
    text: str
    links: tuple[tuple[int, int], ...]  # start and end, in `text`, of each link to another article


class Article(msgspec.Struct, frozen=True):
    title: str
    url: str
    categories: tuple[str, ...]
    paragraphs: tuple[Paragraph, ...]


class _Row(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    url: str = ""
    categories: tuple[str, ...] = ()
    html: str


def read_articles(path: Path) -> Iterator[Article]:
    """The articles of a file, which is gzipped if its name ends in `.gz`."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield _article(line, f"{path}, line {number}")
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise PermanentError(f"cannot read {path}: {error}") from None


def fetch_category(api_url: str, category: str, out: Path, limit: int, contact: str = "") -> int:
    """Write up to `limit` articles of a category, then of its subcategories, to `out`, and return how many.

    `contact` goes in the User-Agent; Wikimedia asks for an email address or a URL. A failure leaves `out` as it was.
    """
    draft = out.with_name(out.name + ".part")
    count = 0
    try:
        with gzip.open(draft, "wb") if out.suffix == ".gz" else draft.open("wb") as file:
            wiki = _Wiki(Downloader(PAUSE_SECONDS, contact), api_url)
            for row in islice(filter(None, map(wiki.article, wiki.members(category))), limit):
                file.write(msgspec.json.encode(row) + b"\n")
                count += 1
        if not count:
            raise PermanentError(f"found no articles in the category {category!r}")
        draft.replace(out)
    except (KeyError, TypeError):
        raise PermanentError(f"{api_url} does not answer as MediaWiki's API does") from None
    except OSError as error:
        raise PermanentError(f"cannot write {out}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)
    return count


class _Wiki:
    def __init__(self, web: Downloader, api_url: str) -> None:
        self._web = web
        self._api_url = api_url

    def members(self, category: str) -> Iterator[int]:
        """Page ids, nearest categories first. Categories may overlap and form cycles."""
        categories = ["Category:" + category.removeprefix("Category:")]
        seen = set()
        for title in categories:
            for member in self._listing(title):
                if member["pageid"] in seen:
                    continue
                seen.add(member["pageid"])
                if member["ns"] == 0:
                    yield member["pageid"]
                else:
                    categories.append(member["title"])

    def article(self, page_id: int) -> _Row | None:
        try:
            page = self._call(action="parse", pageid=page_id, prop="text|categories|revid")["parse"]
        except NotFoundError:  # deleted since it was listed
            return None
        root = parse_html(page["text"])
        prose = root.xpath("//p[not(ancestor::table or ancestor::*[@class='redirectMsg'])]")
        html = [etree.tostring(p, encoding="unicode", method="html", with_tail=False) for p in prose]
        row = _Row(
            title=page["title"],
            url=urljoin(self._api_url, f"index.php?oldid={page['revid']}"),
            categories=tuple(one["category"].replace("_", " ") for one in page["categories"] if not one.get("hidden")),
            html="\n".join(html),
        )
        return row if _paragraphs(row.html) else None

    def _listing(self, title: str) -> Iterator[dict[str, Any]]:
        query = {"action": "query", "list": "categorymembers", "cmtitle": title, "cmnamespace": "0|14", "cmlimit": 500}
        position: dict[str, Any] | None = {}
        while position is not None:
            reply = self._call(**query, **position)
            yield from reply["query"]["categorymembers"]
            position = reply.get("continue")

    def _call(self, **parameters: Any) -> dict[str, Any]:
        # With `maxlag`, a wiki whose databases are behind tells us to come back later.
        query = urlencode({**parameters, "format": "json", "formatversion": 2, "maxlag": 5})
        return self._web.get(f"{self._api_url}?{query}", self._reply)

    def _reply(self, response: Response) -> dict[str, Any]:
        try:
            reply = msgspec.json.decode(response.read(), type=dict[str, Any])
        except ValueError:
            raise PermanentError(f"{self._api_url} did not answer in JSON; its address ends in api.php") from None
        if "error" not in reply:
            return reply
        code = reply["error"]["code"]
        cause = f"{self._api_url} answered {code}: {reply['error'].get('info', '')}"
        if code in ("maxlag", "ratelimited"):
            raise TransientError(cause, reply_of(response).retry_after)
        raise NotFoundError(cause) if code in ("nosuchpageid", "missingtitle") else PermanentError(cause)


def _article(line: str, place: str) -> Article:
    try:
        row = msgspec.json.decode(line, type=_Row)
    except ValueError as error:
        raise PermanentError(f"{place}: not an article in JSON: {error}") from None
    return Article(row.title, row.url, row.categories, _paragraphs(row.html))


def _paragraphs(html: str) -> tuple[Paragraph, ...]:
    root = parse_html(unicodedata.normalize("NFC", html))
    etree.strip_elements(root, *_NOT_PROSE, with_tail=False)
    return tuple(paragraph for paragraph in map(_paragraph, root.iter("p")) if paragraph.text)


def _paragraph(element: Element) -> Paragraph:
    text = ""
    links = []
    for piece, is_link in _pieces(element):
        piece = re.sub(r"\s+", " ", piece)
        text += piece if text and not text.endswith(" ") else piece.lstrip()
        if is_link and piece.strip():
            end = len(text.rstrip())
            links.append((end - len(piece.strip()), end))
    return Paragraph(text.rstrip(), tuple(links))


def _pieces(element: Element) -> Iterator[tuple[str, bool]]:
    if element.tag == "a" and _names_an_article(element.get("href", "")):
        yield "".join(element.itertext()), True
    elif isinstance(element.tag, str):  # not a comment
        yield " " if element.tag == "br" else element.text or "", False
        for child in element:
            yield from _pieces(child)
            yield child.tail or "", False


def _names_an_article(href: str) -> bool:
    """A link to an article that nobody has written yet counts too, since an editor chose its words."""
    if href.startswith(("/wiki/", "./")):
        title = unquote(href.removeprefix("/wiki/").removeprefix("./"))
    else:
        query = parse_qs(href.partition("?")[2])
        title = query.get("title", [""])[0] if "redlink" in query else ""
    return bool(title) and not _NOT_AN_ARTICLE.match(title)
