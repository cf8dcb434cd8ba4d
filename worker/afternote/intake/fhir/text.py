"""The text of a FHIR note: inline, in the Bundle, or behind a Binary URL on the configured server."""

import re
from itertools import groupby

from afternote.errors import PermanentError
from afternote.fhir.elements import Attachment, Json, Note, parse, typed
from afternote.intake.attachments.text import text_of
from afternote.intake.attachments.unpacking import from_base64
from afternote.intake.attachments.values import Content, NoText, Text, joined
from afternote.intake.fhir.references import ReferenceScope, stored_binary, target_of
from afternote.settings.intake import IntakeSettings

_BEST_FIRST = ("plain", "html", "xml", "rtf", "word", "pdf")
_POINTS_ELSEWHERE = re.compile(r"attach|enclos|\bpdf\b|scanned", re.IGNORECASE)
_LONGEST_COVER_NOTE = 300  # characters


def text_of_note(note: Note, scope: ReferenceScope, settings: IntakeSettings) -> Text:
    """From the best format that has any, and a report's conclusion.

    Attachments in different formats are renditions of one text. Those in one format are its parts, such as pages.
    A cover note, such as "See the attached report", is no rendition, so the next format is read too.
    """
    attachments = [rendition.attachment for rendition in note.content] or list(note.presented_form)
    texts: list[Text] = []
    faults: list[PermanentError] = []
    for _, parts in groupby(sorted(dict.fromkeys(attachments), key=_rank), _rank):
        try:
            text = joined((_part(attachment, note, scope, settings) for attachment in parts), settings)
        except PermanentError as error:
            faults.append(error)
            continue
        if not text.words.strip():
            if text.unread:  # and so it is more than a logo
                faults.append(NoText(text.unread))
            continue
        texts.append(text)
        if len(texts) > 1 or not _is_cover_note(text.words):
            faults.clear()  # they were only renditions of this text
            break
    if note.conclusion.strip():
        texts.append(_conclusion(note.conclusion, texts))
    if faults:
        fault = next((fault for fault in faults if not isinstance(fault, NoText)), faults[0])
        if not texts:
            raise fault
        texts.append(Text("", str(fault)))
    return joined(texts, settings)


def _is_cover_note(words: str) -> bool:
    return len(words) <= _LONGEST_COVER_NOTE and bool(_POINTS_ELSEWHERE.search(words))


def _part(attachment: Attachment, note: Note, scope: ReferenceScope, settings: IntakeSettings) -> Text:
    try:
        return text_of(_content(attachment, note, scope), settings)
    except NoText as error:
        return Text("", str(error))


def _conclusion(conclusion: str, texts: list[Text]) -> Text:
    if not texts:
        return Text(conclusion)
    is_there = " ".join(conclusion.lower().split()) in " ".join(texts[-1].words.lower().split())
    return Text("" if is_there else f"\nConclusion: {conclusion}")


def _rank(attachment: Attachment) -> tuple[bool, int, str]:
    media_type = attachment.content_type.lower().partition(";")[0]
    name = "word" if "word" in media_type else media_type  # its type also says "xml"
    best = next((at for at, each in enumerate(_BEST_FIRST) if each in name), len(_BEST_FIRST))
    return not attachment.data, best, media_type


def _content(attachment: Attachment, note: Note, scope: ReferenceScope) -> Content:
    codec = scope.source.character_set
    if attachment.data:
        return Content(from_base64(attachment.data), attachment.content_type, codec)
    if not attachment.url:
        raise NoText("the attachment has no data")
    if binary := scope.resolve(attachment.url, note.contained):
        return _binary(binary, attachment, codec)
    target = target_of(attachment.url) or stored_binary(attachment.url)
    url = scope.url_on_server(target) if target and target.type == "Binary" else None
    if not url:
        raise NoText("the attachment's URL is not a Binary on the configured FHIR server, so it is not fetched")
    if not scope.fetch:
        raise NoText("the attachment is on the FHIR server, which only the worker reads")
    body, media_type = scope.fetch(url)
    if "json" in media_type and isinstance(reply := parse(body), dict):
        return _binary(reply, attachment, codec)
    said = media_type and "octet-stream" not in media_type and "charset" not in attachment.content_type
    return Content(body, media_type if said else attachment.content_type, codec)


def _binary(resource: Json, attachment: Attachment, codec: str | None) -> Content:
    if resource.get("resourceType") != "Binary":
        raise PermanentError("the attachment's URL does not lead to a Binary")
    binary = typed(resource, Attachment)
    declared = attachment.content_type if "charset" in attachment.content_type else binary.content_type
    return Content(from_base64(binary.data or binary.content), declared or attachment.content_type, codec)
