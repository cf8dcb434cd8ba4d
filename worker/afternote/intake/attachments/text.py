"""Text from plain, HTML, RTF, PDF and C-CDA documents. The bytes tell the type, since senders mislabel it."""

import binascii
import codecs
import re
from contextlib import closing

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.hl7.er7 import decode
from afternote.intake.attachments.markup import html_text, read_cda
from afternote.intake.attachments.rtf import rtf_text
from afternote.intake.labels import restriction
from afternote.notes import Coding
from afternote.settings.intake import IntakeSettings

_SNIFF = 4096
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_PROLOGUE = r"(?:\s++|<\?.*?\?>|<!--.*?-->)*+"
_HTML = re.compile(_PROLOGUE + r"<(!doctype html|html|head|body|div|p|table|h[1-6]|span|meta|pre)[\s>/]", re.I | re.S)
_XML = re.compile(r"\s*<(\?xml|(\w+:)?ClinicalDocument)")
_NOT_TEXT = re.compile(r"\b(pdf|image|audio|video|dicom|zip|msword|officedocument|json|jpe?g|tiff?|png|gif)\b")


class NoText(PermanentError):
    """A sound message whose document has no text to read, such as a scan."""


class Content(Struct, frozen=True):
    data: bytes
    media_type: str  # as declared, perhaps with a charset
    default_codec: str


class Text(Struct, frozen=True):
    words: str
    labels: tuple[Coding, ...] = ()  # those that the document itself bears


def from_base64(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        pass
    # MIME wraps it in lines, and a sender that encodes piece by piece pads each piece.
    pieces = re.findall(r"[^=]+=*|=+", "".join(data.split()))
    try:
        return b"".join(binascii.a2b_base64(piece, strict_mode=True) for piece in pieces)
    except ValueError:
        raise PermanentError("an attachment is not valid base64") from None


def begins_document(data: bytes) -> bool:
    """Whether these bytes open a file with a structure, which plain text lacks."""
    starts = (b"%pdf-", b"{\\rtf", b"<?xml", b"<html", b"<!doctype", b"<clinicaldocument")
    return data.removeprefix(codecs.BOM_UTF8).lstrip().lower().startswith(starts)


def text_of(content: Content, settings: IntakeSettings) -> Text:
    if len(content.data) > settings.max_message_bytes:
        raise PermanentError("an attachment is larger than max_message_bytes")
    data = content.data.removeprefix(codecs.BOM_UTF8)
    media_type = content.media_type.lower()
    head = data[:_SNIFF].decode("latin-1").lstrip()
    if not head:
        raise NoText("the attachment is empty")
    if head.startswith("%PDF-") or ("pdf" in media_type and "%PDF-" in head):
        return Text(_pdf_text(data, settings.max_pdf_pages))
    if head.startswith("{\\rtf"):
        return Text(rtf_text(decode(data, _codec(media_type, content.default_codec))))
    if _HTML.match(head) or "html" in media_type:
        return Text(html_text(decode(data, _codec(f"{media_type} {head[:1024]}", content.default_codec))))
    if _XML.match(head) or media_type.partition(";")[0].endswith(("/xml", "+xml")):
        return _cda_text(data, content.default_codec, settings)
    return Text(_plain_text(data, media_type, content.default_codec))


def markup_text(text: str) -> str:
    """Text that came as characters, which is sometimes RTF or HTML all the same."""
    head = text[:_SNIFF].lstrip()
    if head.startswith("{\\rtf"):
        return rtf_text(text)
    if _HTML.match(head):
        return html_text(text)
    return text


def _codec(declarations: str, default: str) -> str:
    match = _CHARSET.search(declarations)
    if not match or match[1].lower() in ("us-ascii", "ascii"):
        return default
    return "cp1252" if match[1].lower() in ("iso-8859-1", "latin1") else match[1]  # as browsers read those labels


def _plain_text(data: bytes, media_type: str, default_codec: str) -> str:
    if not media_type.startswith("text/plain") and _NOT_TEXT.search(media_type):
        raise NoText("the attachment is not plain text, HTML, RTF, C-CDA or a readable PDF")
    codec = _codec(media_type, default_codec)
    if b"\0" in data.rstrip(b"\0") and not codec.startswith(("utf-16", "utf-32")):
        import filetype

        if filetype.guess(data):
            raise NoText("the attachment is not plain text, HTML, RTF, C-CDA or a readable PDF")
        raise PermanentError("the text holds NUL bytes, as UTF-16 and binary files do; send UTF-8")
    return decode(data, codec).rstrip("\0\x1a")


def _cda_text(data: bytes, default_codec: str, settings: IntakeSettings) -> Text:
    body, levels = read_cda(data)
    labels = tuple(label for level in levels for label in restriction(level))
    if isinstance(body, str):
        return Text(body, labels)
    inner = Content(from_base64(body.text), body.media_type, default_codec)
    if b"ClinicalDocument" in inner.data[:_SNIFF]:
        raise PermanentError("a C-CDA document is nested in another")
    return Text(text_of(inner, settings).words, labels)


def _pdf_text(data: bytes, max_pages: int) -> str:
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(data)) as pdf:
            if len(pdf) > max_pages:
                raise PermanentError("the PDF has more pages than max_pdf_pages")
            pages = []
            for page in pdf:
                with closing(page), closing(page.get_textpage()) as text:
                    pages.append(text.get_text_bounded())
    except pypdfium2.PdfiumError:
        raise NoText("the PDF is damaged or needs a password") from None
    if not any(page.strip() for page in pages):
        raise NoText("the PDF has no text layer, as with a scan")
    return "\n".join(pages).replace("\x02", "-").replace("\ufffe", "-")  # PDFium's marks for a hyphen at a line's end
