"""Turns the bytes of one inbox message into note events. The analysis stage, erasure and the CLI call it.

Every message gets at least one event, and one that passes a limit is refused in bounded memory.
"""

from collections.abc import Iterable, Iterator

from afternote.errors import PermanentError
from afternote.hl7.er7 import before_text, header_of, trimmed
from afternote.intake.fhir.message import read_fhir
from afternote.intake.fhir.references import Fetch
from afternote.intake.hl7.message import read_hl7
from afternote.intake.screening import TOO_MANY, ignored, rejected
from afternote.intake.splitting import TOO_LARGE, hl7_messages, is_hl7, is_json, json_messages
from afternote.notes import NoteEvent, Outcome
from afternote.settings import Settings

NOT_KEPT = f"{TOO_LARGE} and was not kept: raise that, and have it sent again"
_TOO_MUCH_TEXT = "the message's notes together are larger than max_message_bytes: send it in smaller pieces"
_LONGEST_ID = 200
_STAND_IN = b"afternote:too-large "


def read_message(
    body: bytes, settings: Settings, *, source: str | None = None, fetch: Fetch | None = None, allow_test: bool = False
) -> list[NoteEvent]:
    """Bad input gives a rejected one; only a TransientError from `fetch` is raised."""
    if len(body) > settings.max_message_bytes or is_stand_in(body):
        return _too_large(body, settings, source, allow_test)
    body = trimmed(body)
    if not is_hl7(body) and not is_json(body):
        return [rejected(unknown_format(body))]
    events: list[NoteEvent] = []
    count = 0
    room = settings.max_message_bytes  # many notes may point at one attachment, or inflate
    for event in _events(body, settings, source, fetch, allow_test):
        events.append(event)
        count += max(len(event.patient_events), 1)
        room -= len(event.text)
        if count > settings.max_documents or room < 0:
            return [rejected(TOO_MANY if room >= 0 else _TOO_MUCH_TEXT, control_id(body))]
    return events or [ignored("the batch holds no message")]


def stand_in(message_id: str) -> bytes:
    """What a listener stores for a message that is too large to keep, so that it has an outcome on record."""
    return _STAND_IN + message_id[:_LONGEST_ID].encode("latin-1", "replace")


def stand_in_for(start: bytes) -> bytes:
    """The same for an HL7 message, with the segments before its text, so that a cancellation in them applies."""
    preamble = before_text(start)
    return _STAND_IN + preamble + b"\r" if is_hl7(preamble) else stand_in(control_id(start))


def is_stand_in(body: bytes) -> bool:
    return body.startswith(_STAND_IN)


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


def _too_large(body: bytes, settings: Settings, source: str | None, allow_test: bool) -> list[NoteEvent]:
    start = body.removeprefix(_STAND_IN)
    reason = NOT_KEPT if is_stand_in(body) else TOO_LARGE
    preamble = before_text(start)
    if not header_of(preamble):
        return [rejected(reason, start[:_LONGEST_ID].decode("latin-1") if is_stand_in(body) else control_id(body))]
    events = list(read_hl7(next(hl7_messages([preamble])), settings, source, allow_test, reason))
    # Other messages may follow in the part that was not read.
    is_listed = any(event.outcome is Outcome.REJECTED for event in events)
    return events if is_listed else [*events, rejected(reason, control_id(preamble))]


def _events(
    body: bytes, settings: Settings, source: str | None, fetch: Fetch | None, allow_test: bool
) -> Iterator[NoteEvent]:
    hl7 = is_hl7(body)
    for message in _hl7_messages(body) if hl7 else _json_messages(body):
        try:
            if hl7:
                yield from read_hl7(message, settings, source, allow_test)
            else:
                yield from read_fhir(message, settings, source, fetch)
        except PermanentError as error:
            yield rejected(str(error))


def _json_messages(body: bytes) -> Iterable[bytes]:
    return json_messages([body]) if b"\n" in body else [body]


def _hl7_messages(body: bytes) -> Iterable[bytes]:
    is_single = body.rfind(b"MSH") == 0 and b"BTS" not in body and b"FTS" not in body
    return [body] if is_single else hl7_messages([body])
