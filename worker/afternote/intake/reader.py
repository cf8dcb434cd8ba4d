"""The way in: the bytes of a message to the events that it tells of."""

from afternote.errors import PermanentError
from afternote.hl7.er7 import header_of, trimmed
from afternote.intake.fhir.message import read_fhir
from afternote.intake.fhir.references import Fetch
from afternote.intake.hl7.message import read_hl7
from afternote.intake.screening import ignored, rejected
from afternote.intake.splitting import hl7_messages, is_hl7, is_json, json_messages
from afternote.notes import NoteEvent
from afternote.settings import Settings

TOO_LARGE = "the message is larger than max_message_bytes"
NOT_KEPT = f"{TOO_LARGE} and was not kept: raise that, and have it sent again"
_LONGEST_ID = 200
_STAND_IN = b"afternote:too-large "


def read_message(
    body: bytes, settings: Settings, *, source: str | None = None, fetch: Fetch | None = None, allow_test: bool = False
) -> list[NoteEvent]:
    """At least one event. Bad input gives a rejected one; only a TransientError from `fetch` is raised."""
    if body.startswith(_STAND_IN):
        return [rejected(NOT_KEPT, body.removeprefix(_STAND_IN).decode("latin-1"))]
    if len(body) > settings.max_message_bytes:
        return [rejected(TOO_LARGE, control_id(body))]
    body = trimmed(body)
    hl7 = is_hl7(body)
    if not hl7 and not is_json(body):
        return [rejected(unknown_format(body))]
    events: list[NoteEvent] = []
    for message in _hl7_messages(body) if hl7 else _json_messages(body):
        try:
            events += (
                read_hl7(message, settings, source, allow_test) if hl7 else read_fhir(message, settings, source, fetch)
            )
        except PermanentError as error:
            events.append(rejected(str(error)))
    return events or [ignored("the batch holds no message")]


def stand_in(message_id: str) -> bytes:
    """What a listener stores for a message that is too large to keep, so that it has an outcome on record."""
    return _STAND_IN + message_id[:_LONGEST_ID].encode("latin-1", "replace")


def control_id(message: bytes) -> str:
    header = header_of(message)
    return header.raw(10) if header else ""


def unknown_format(body: bytes) -> str:
    if not body:
        return "the message is empty"
    if b"\0" in body[:8]:
        return "the message holds NUL bytes, as UTF-16 and binary files do; send UTF-8"
    if body.startswith(b"<"):
        return "the message is XML or HTML; send HL7 v2 with pipes, or FHIR as JSON"
    return "the message is neither HL7 v2, which begins with MSH, nor FHIR JSON"


def _hl7_messages(body: bytes) -> list[bytes]:
    single = body.rfind(b"MSH") == 0 and b"BTS" not in body and b"FTS" not in body
    return [body] if single else list(hl7_messages(body.splitlines(keepends=True)))


def _json_messages(body: bytes) -> list[bytes]:
    return list(json_messages(body.splitlines(keepends=True))) if b"\n" in body else [body]
