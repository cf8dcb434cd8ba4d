"""An attachment's text: plain, HTML, RTF, Word, PDF or C-CDA. The bytes tell which, as senders mislabel them."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from html import unescape

from afternote.charsets import decode
from afternote.errors import PermanentError
from afternote.intake.attachments.cda import EncodedBody, cda_body, cda_header
from afternote.intake.attachments.markup import html_text
from afternote.intake.attachments.pdf import pdf_text
from afternote.intake.attachments.pictures import is_logo_or_signature
from afternote.intake.attachments.rtf import rtf_text, without_binary
from afternote.intake.attachments.unpacking import DEFLATE, GZIP, ZLIB, from_base64, inflated
from afternote.intake.attachments.values import TOO_LARGE, TOO_LONG, Content, NoText, Text, joined
from afternote.intake.attachments.word import word_text, word_xml_text
from afternote.intake.attachments.xml_tree import local_name, parse_xml
from afternote.settings.intake import IntakeSettings

UNREADABLE = "the attachment is not plain text, HTML, RTF, Word, C-CDA or a readable PDF"
_MOST_WRAPPINGS = 3  # of one document in another
_SNIFF = 4096
_GZIP, _ZIP, _OLD_OFFICE = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_COMPRESSIONS = {"DF": DEFLATE, "ZL": ZLIB}  # of a C-CDA body; gzip is told by its first bytes
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\b(pdf|image|audio|video|dicom|zip|msword|officedocument|json|jpe?g|tiff?|png|gif)\b")

_RTF = re.compile(r"\s*+\{\\rtf")
_ROOT = re.compile(
    r"(?:\s++|<\?.*?\?>|<!--.*?-->)*+<(?:!doctype\s+)?(?:[\w.-]+:)?([a-z][\w.-]*)([\s/][^>]*+)?>", re.I | re.S
)
_HTML_TAGS = re.compile(
    r"html|head|body|title|meta|style|div|span|p|pre|table|h[1-6]|[uod]l|li|[biu]|[bh]r|em|strong|font|center|form"
    r"|input|label|fieldset|section|article|main|header"
)
_CDA_PART = re.compile(r"<(?:[\w.-]+:)?(?:templateId|code|title|text|entry|paragraph|content)[\s>]")
_DOCUMENT_START = re.compile(r"\n(?=<(?:\?xml|ClinicalDocument|html|!doctype)\b)", re.IGNORECASE)
_DECLARATION = re.compile(r"<\?xml\s[^<>]*+>")  # it must come first, but exporters put comments above it
_ENTITY = re.compile(r"&(?:#\d{1,5}|#x[0-9A-Fa-f]{1,4}|lt|gt|amp|quot|apos|nbsp);")
_LINE_TAG = re.compile(r"<br\s*/?>|</(?:p|div)>", re.IGNORECASE)

# A run of lines with no space in them, perhaps after the first components of an ED value or a data URL's type.
_BASE64_LINES = re.compile(
    r"^(?:[^\n]{0,80}base64[,^])?((?:(?:[A-Za-z0-9+/]{20}|\A[A-Za-z0-9+/]{7})[A-Za-z0-9+/]*+={0,2}\r?(?:\n|\Z))++(?:[A-Za-z0-9+/]*+={1,2}$|[A-Za-z0-9+/]+\Z)?)",
    re.MULTILINE | re.IGNORECASE,
)
_LONG_WORD = re.compile(r"\n[A-Za-z0-9+/]{20,}+=*+\r?(?![^\n])")
_HEXADECIMAL = re.compile(r"[0-9A-Fa-f\s]+")
_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"


def begins_document(data: bytes) -> bool:
    """Whether these bytes open a file with a structure, which plain text lacks."""
    starts = (b"%pdf-", b"{\\rtf", b"<?xml", b"<!--", b"<html", b"<!doctype", b"<clinicaldocument")
    plain = data[:_SNIFF].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    return data.startswith((_GZIP, _ZIP, _OLD_OFFICE)) or plain.startswith(starts)


def text_of(content: Content, settings: IntakeSettings, depth: int = 0) -> Text:
    data, media_type = content.data, content.media_type.lower()
    if len(data) > settings.max_message_bytes:
        raise PermanentError(TOO_LARGE)
    if depth > _MOST_WRAPPINGS:
        raise PermanentError(f"documents are nested in one another more than {_MOST_WRAPPINGS} deep")
    head = data[:_SNIFF].removeprefix(codecs.BOM_UTF8).lstrip()
    if not head and not data.strip():
        raise NoText("the attachment is empty")
    if data.startswith(_GZIP):
        whole = inflated(data, GZIP, settings.max_message_bytes)
        return text_of(Content(whole, "", content.default_codec), settings, depth + 1)
    if data.startswith(_ZIP):
        return word_text(data, settings, partial(text_of, settings=settings, depth=depth + 1))
    if data.startswith(_OLD_OFFICE):
        raise NoText("the attachment is a .doc file, or has a password: send it as .docx, RTF or PDF")
    if head.startswith(b"%PDF-") or ("pdf" in media_type and b"%PDF-" in head):
        return pdf_text(data, settings)
    if head.startswith(b"{\\rtf"):
        data = without_binary(data) if b"\\bin" in data else data
    elif _is_other_format(data, head, media_type):
        return _picture_text(data)
    text = decode(data, _codec(data, head, media_type, content.default_codec)).rstrip("\0\x1a")
    if "\0" in text and not _RTF.match(text):
        raise PermanentError("the text holds NUL bytes, as binary files and UTF-16 with no byte order mark do")
    return text_of_characters(text, settings, media_type, depth)


def text_or_cause(content: Content, settings: IntakeSettings, depth: int = 0) -> Text:
    """For one part of several: a scan among them gives no words, and the reason."""
    try:
        return text_of(content, settings, depth)
    except NoText as error:
        return Text("", str(error))


def text_of_characters(text: str, settings: IntakeSettings, media_type: str = "", depth: int = 0) -> Text:
    """Of what has been decoded already, which may still be RTF, HTML, XML or base64."""
    if _RTF.match(text):
        return rtf_text(text.replace("\0", ""), settings.max_text_characters)
    if "<" in text and not _ROOT.match(text) and (start := _DOCUMENT_START.search(text)) and depth < _MOST_WRAPPINGS:
        halves = text[: start.start()], text[start.end() :]  # a cover note, and then the document
        return joined([text_of_characters(half, settings, "", depth + 1) for half in halves], settings)
    if "<" in text and (kind := _markup_kind(text, media_type)):
        if kind == "xml":
            return _xml_text(text, settings, depth)
        return Text(html_text(text if kind == "html" else f"<pre>{text}", settings.max_text_characters))
    if "&" in text and _ENTITY.search(text) and depth < _MOST_WRAPPINGS:  # it has been through an XML interface
        if len(text) > 2 * settings.max_text_characters:
            raise PermanentError(TOO_LONG)
        return text_of_characters(_ENTITY.sub(lambda entity: unescape(entity[0]), text), settings, "", depth + 1)
    if _LONG_WORD.search("\n" + text) or "ase64" in text or " " not in text:
        return joined(_with_base64_read(text, settings, depth), settings)
    return Text(text)


def _picture_text(data: bytes) -> Text:
    """A file that gives no words. Unless it is a logo or signature, it may show some."""
    return Text("", "" if is_logo_or_signature(data) else UNREADABLE)


def _is_other_format(data: bytes, head: bytes, media_type: str) -> bool:
    if data.startswith(_MARKS) or begins_document(head) or "utf-16" in media_type:
        return False
    if b"\0" in head.rstrip(b"\0"):
        import filetype

        if filetype.guess(data):
            return True
    if media_type.startswith("text/") or not _NOT_TEXT.search(media_type):
        return False
    with suppress(PermanentError):  # a document that was put in base64 twice
        return not begins_document(from_base64(head[:64].decode("latin-1")))
    return True


def _codec(data: bytes, head: bytes, media_type: str, default: str | None) -> str | None:
    """The character set that the label or the markup names. A byte order mark outranks both."""
    if data.startswith(_MARKS):
        return None
    labelled = _CHARSET.search(media_type)
    declared = _CHARSET.search(head[:1024].decode("latin-1")) if head.startswith(b"<") else None
    if declared and declared[1].lower().startswith(("utf-16", "unicode")):  # it was just read as single bytes
        declared = None
    name = (found[1] if (found := labelled or declared) else "ascii").lower()
    if name in ("us-ascii", "ascii"):
        return default
    return "cp1252" if name in ("iso-8859-1", "latin1") else name  # as browsers read those labels


def _markup_kind(text: str, media_type: str) -> str:
    """One of "xml", "html" and "lines", which is plain text with HTML's line breaks in it. Empty for other text."""
    if root := _ROOT.match(text):
        name = root[1].lower()
        if _HTML_TAGS.fullmatch(name) and not (name in ("section", "table") and _CDA_PART.search(text)):
            return "html"
        closed = re.search(rf"</(?:[\w.-]+:)?{re.escape(root[1])}\s*>", text)
        is_xml = closed or "xmlns" in root[0] or "<?xml" in root[0]
        if name == "clinicaldocument" or (is_xml and "html" not in media_type):
            return "xml"
    if "html" in media_type:
        return "html"
    return "lines" if _LINE_TAG.search(text) else ""


def _xml_text(xml: str, settings: IntakeSettings, depth: int) -> Text:
    document = parse_xml(_DECLARATION.sub("", xml, count=1).encode(), "utf-8")
    name = local_name(document)
    if name in ("wordDocument", "package") and (body := document.find(".//{*}body")) is not None:
        return Text(word_xml_text(body, settings.max_text_characters))  # Word's "XML Document"
    if name == "svg":  # a drawn logo or signature, unless it has words or wraps a scan
        return Text("", UNREADABLE if any(True for _ in document.iter("{*}text", "{*}image")) else "")
    if name != "ClinicalDocument":
        is_fhir = "hl7.org/fhir" in str(document.tag)
        raise PermanentError("FHIR XML is not read; send JSON" if is_fhir else "the XML is not a whole C-CDA document")
    header, content = cda_header(document), cda_body(document, settings.max_text_characters)
    if isinstance(content, EncodedBody):
        content = _encoded_text(content, settings, depth + 1)
    return joined([header, content], settings)


def _encoded_text(body: EncodedBody, settings: IntakeSettings, depth: int) -> Text:
    if not body.is_base64:
        return text_of(Content(body.text.encode(), "", "utf-8"), settings, depth)
    data = from_base64(body.text)
    if body.compression in _COMPRESSIONS:
        data = inflated(data, _COMPRESSIONS[body.compression], settings.max_message_bytes)
    return text_or_cause(Content(data, body.media_type), settings, depth)


def _with_base64_read(text: str, settings: IntakeSettings, depth: int) -> Iterator[Text]:
    """The text, with the words of each base64 document in it in that document's place."""
    at = 0
    for run in _BASE64_LINES.finditer(text):
        try:
            data = bytes.fromhex(run[1]) if _HEXADECIMAL.fullmatch(run[1]) else from_base64(run[1])
        except (PermanentError, ValueError):
            continue
        if begins_document(data) or data.startswith(_MARKS) or _is_prose(data):
            yield Text(text[at : run.start()].rstrip())
            yield text_or_cause(Content(data, ""), settings, depth + 1)
            at = run.end()
        elif len(data) > _SNIFF // 8 and b"\0" in data:
            yield Text(text[at : run.start()].rstrip())
            yield _picture_text(data)
            at = run.end()
    yield Text(text[at:])


def _is_prose(data: bytes) -> bool:
    """A long word is valid base64 too, but decodes to noise."""
    others = data.translate(None, _PRINTABLE)
    return b" " in data and len(others) <= len(data) // 16 and min(others, default=128) > 127
