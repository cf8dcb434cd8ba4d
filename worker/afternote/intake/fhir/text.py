"""The text of a FHIR note: inline, in the Bundle, or behind a Binary URL on the configured server."""

from afternote.errors import PermanentError
from afternote.fhir.elements import Attachment, Json, Note, parse, typed
from afternote.intake.attachments.text import Content, NoText, Text, from_base64, text_of
from afternote.intake.fhir.references import ReferenceScope, target_of
from afternote.settings.intake import IntakeSettings

_BEST_FIRST = ("plain", "html", "xml", "rtf", "pdf")


def text_of_note(note: Note, scope: ReferenceScope, settings: IntakeSettings) -> Text:
    """From the best rendition that has any, else a report's conclusion."""
    attachments = [rendition.attachment for rendition in note.content] or list(note.presented_form)
    faults: list[PermanentError] = []
    for attachment in sorted(attachments, key=_rank) if len(attachments) > 1 else attachments:
        try:
            text = text_of(_content(attachment, note, scope), settings)
        except PermanentError as error:
            faults.append(error)
            continue
        if text.words.strip():
            return text
    if faults and not note.conclusion.strip():
        raise next((fault for fault in faults if not isinstance(fault, NoText)), faults[0])
    return Text(note.conclusion)


def _rank(attachment: Attachment) -> tuple[bool, int]:
    media_type = attachment.content_type.lower()
    return not attachment.data, next(
        (at for at, name in enumerate(_BEST_FIRST) if name in media_type), len(_BEST_FIRST)
    )


def _content(attachment: Attachment, note: Note, scope: ReferenceScope) -> Content:
    codec = scope.source.character_set
    if attachment.data:
        return Content(from_base64(attachment.data), attachment.content_type, codec)
    if not attachment.url:
        raise NoText("the attachment has no data")
    if binary := scope.resolve(attachment.url, note.contained):
        return _binary(binary, attachment, codec)
    target = target_of(attachment.url)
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


def _binary(resource: Json, attachment: Attachment, codec: str) -> Content:
    if resource.get("resourceType") != "Binary":
        raise PermanentError("the attachment's URL does not lead to a Binary")
    binary = typed(resource, Attachment)
    declared = attachment.content_type if "charset" in attachment.content_type else binary.content_type
    return Content(from_base64(binary.data), declared or attachment.content_type, codec)
