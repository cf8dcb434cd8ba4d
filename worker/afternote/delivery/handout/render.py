"""Turns a handout into plain text, HTML or PDF, for destinations, the review page and `afternote handout`.

The same handout always gives the same bytes. Its words reach each form as data, never as markup. A form's library is
imported only when that form is asked for.
"""

from base64 import b64encode
from functools import cache
from typing import TYPE_CHECKING, Literal

from afternote.delivery.handout.images import qr_code
from afternote.delivery.handout.model import Handout

if TYPE_CHECKING:
    from jinja2 import Template

ContentType = Literal["text/plain", "text/html", "application/pdf"]


def render(handout: Handout, content_type: ContentType) -> bytes:
    """Text and HTML are in UTF-8."""
    if content_type == "application/pdf":
        from afternote.delivery.handout.pdf import as_pdf

        return as_pdf(handout)
    return (as_html if content_type == "text/html" else as_text)(handout).encode()


def as_text(handout: Handout) -> str:
    """Lines are not wrapped, since the record system wraps them to its own width."""
    blocks = [[handout.heading, handout.hospital, handout.visit], [handout.notice], [handout.introduction]]
    for group in handout.groups:
        blocks.append([group.heading.upper()])
        blocks += ([item.title, item.url, item.reason, item.summary] for item in group.items)
    blocks += [[handout.contact, handout.advice], [handout.credit]]
    return "\n\n".join("\n".join(filter(None, block)) for block in blocks if any(block)) + "\n"


def as_html(handout: Handout) -> str:
    """One well-formed XHTML page, with no script, that loads nothing. Its QR codes show only in print."""
    return _page().render(handout=handout, qr_code=qr_code, logo=b64encode(handout.logo).decode())


@cache
def _page() -> "Template":
    from jinja2 import Environment, PackageLoader

    pages = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template("handout.html")
