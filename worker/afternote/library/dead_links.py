"""Requests each page of a library, for `library check`, to find which have gone and which have moved.

It sends one request at a time and obeys robots.txt. A page is gone only on a 404 or 410, or a redirect to an error page
or the home page.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import urlsplit
from urllib.robotparser import RobotFileParser

from msgspec import Struct

from afternote.errors import AfternoteError, PermanentError
from afternote.library.editions import SourceFile
from afternote.library.overlay import GONE, BlockedRow, Rule
from afternote.library.progress import Progress
from afternote.library.records import SITE
from afternote.library.web import Downloader, NotFoundError

MOST_FAILURES = 5  # in a row, after which a host is left alone
# When nearly all of a host's pages seem to have gone, a proxy or an outage is the likelier cause.
FEWEST_TO_DOUBT, MOST_GONE = 10, 0.9
_LONGEST_ROBOTS = 2**19  # RFC 9309, 2.5
_ERROR_PAGE = re.compile(r"(?i)/(error[-_/]?404|(page|file)?[-_]?not[-_]?found|404(?=\.))(\.\w+)?/?$|^/404/?$")

State = Literal["live", "moved", "gone", "unknown"]


class LinkCheck(Struct, frozen=True):
    url: str
    state: State
    detail: str = ""  # the new address, or the cause


def check_pages(urls: Sequence[str], medlineplus_url: str, pause: float, progress: Progress) -> list[LinkCheck]:
    by_origin: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for url in urls:
        address = medlineplus_url + url.removeprefix(SITE) if url.startswith(SITE) else url
        by_origin["://".join(urlsplit(address)[:2])][url] = address
    outcomes: list[LinkCheck] = []
    for origin, addresses in by_origin.items():
        found = []
        for outcome in _check_host(origin, addresses, pause):
            found.append(outcome)
            progress(f"Checking {origin}", len(found), len(addresses))
        gone = sum(outcome.state == "gone" for outcome in found)
        if gone >= FEWEST_TO_DOUBT and gone > MOST_GONE * len(found):
            cause = "nearly every page of this host seems to have gone; check the proxy, or block them yourself"
            found = [LinkCheck(one.url, "unknown", cause) if one.state == "gone" else one for one in found]
        outcomes += found
    return outcomes


def gone_pages(outcomes: Sequence[LinkCheck], rules: Sequence[Rule]) -> SourceFile | None:
    """The new list of gone pages, if it differs from that in `rules`. A page leaves it only by answering again."""
    before = {rule.url for rule in rules if isinstance(rule, BlockedRow) and rule.place == GONE}
    answered = {outcome.url for outcome in outcomes if outcome.state in ("live", "moved")}
    now = before - answered | {outcome.url for outcome in outcomes if outcome.state == "gone"}
    blocks = tuple(BlockedRow(place=GONE, url=url) for url in sorted(now))
    return SourceFile("gone", "the pages that have gone", (), blocks) if now != before else None


def _check_host(origin: str, addresses: dict[str, str], pause: float) -> Iterator[LinkCheck]:
    robots, failures, cause = RobotFileParser(), 0, ""
    try:
        text = Downloader(pause).get(f"{origin}/robots.txt", lambda response: response.read(_LONGEST_ROBOTS))
        robots.parse(text.decode(errors="replace").splitlines())
    except PermanentError:  # RFC 9309, 2.3.1: no file allows all, and an unreachable one allows nothing
        robots.parse([])
    except AfternoteError as error:
        failures, cause = MOST_FAILURES, str(error)
    web = Downloader(max(pause, float(robots.crawl_delay("Afternote") or 0)))
    for url, address in addresses.items():
        if failures >= MOST_FAILURES:
            yield LinkCheck(url, "unknown", cause)
        elif not robots.can_fetch("Afternote", address):
            yield LinkCheck(url, "unknown", "robots.txt forbids the check")
        else:
            try:
                yield _check_page(web, url, address)
                failures = 0
            except AfternoteError as error:
                failures, cause = failures + (not isinstance(error, PermanentError)), str(error)
                yield LinkCheck(url, "unknown", cause)


def _check_page(web: Downloader, url: str, address: str) -> LinkCheck:
    try:
        lasting, final = web.addresses(address)
    except NotFoundError:
        return LinkCheck(url, "gone", "the server has no such page")
    if final != address and _ERROR_PAGE.search(urlsplit(final).path):
        return LinkCheck(url, "gone", "it now leads to a “not found” page")
    if _is_home(lasting) and not _is_home(address):
        return LinkCheck(url, "gone", "it now leads to the home page")
    return LinkCheck(url, "live") if lasting == address else LinkCheck(url, "moved", lasting)


def _is_home(url: str) -> bool:
    parts = urlsplit(url)
    return parts.path in ("", "/", "/index.html") and not parts.query
