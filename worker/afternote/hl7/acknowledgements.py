"""HL7 acknowledgements. hl7apy builds each form once, as it takes milliseconds; a reply only fills in its blanks."""

import re
import secrets
import time
from enum import Enum
from functools import lru_cache

from hl7apy.core import Message

from afternote.hl7.er7 import HEADER_BYTES, Segment, header_of, read_header

_BLANK = re.compile(r"@(\w+)@")
_CONTROL = re.compile(r"[\x00-\x1f]")
_LONGEST_ECHO = 250
_STANDARD_MARKS = "|^~\\&"
_ANY_HEADER = read_header(b"MSH|^~\\&|||||||||P|2.5.1")


class AckKind(Enum):
    """The codes of original and enhanced mode (HL7 v2.5.1, 2.9), the error of table 0357, and our words for it."""

    STORED = ("AA", "CA", "", "")
    NOT_STORED = ("AR", "CE", "207^Application internal error", "Not stored, send it again later")
    # The standard keeps CR for faults in the header, but senders resend on CE, and these would never get through.
    TOO_LARGE = ("AE", "CR", "207^Application internal error", "Larger than max_message_bytes")
    NOT_HL7 = ("AE", "CR", "100^Segment sequence error", "No readable MSH segment")
    NOT_FRAMED = ("AE", "CR", "100^Segment sequence error", "Not in an MLLP frame")


def _code(header: Segment, verdict: AckKind) -> str | None:
    """None if MSH-15 and MSH-16 ask for no reply. One reply at most: a second would be read as the next message's."""
    original, enhanced, *_ = verdict.value
    accept, application = header.code(15), header.code(16)
    if not accept and not application:
        return str(original)
    silent = ("", "NE", "ER" if verdict is AckKind.STORED else "SU")
    if accept not in silent:
        return str(enhanced)
    return None if application in silent else str(original)


def acknowledgement(message: bytes, verdict: AckKind) -> bytes | None:
    """In the sender's own delimiters and bytes, so that what is echoed needs no escaping and is no new field."""
    header = header_of(message) or _salvaged_header(message)
    code = _code(header, verdict)
    if code is None:
        return None
    values = {f"f{at}": _CONTROL.sub("", header.raw(at)[:_LONGEST_ECHO]) for at in (3, 4, 5, 6, 10, 11, 12, 18)}
    trigger = header.components(9, 2)[1]
    values |= {
        "trigger": trigger if trigger.isalnum() else "",
        "time": time.strftime("%Y%m%d%H%M%S+0000", time.gmtime()),
        "id": secrets.token_hex(10),
        "code": code,
    }
    form = _form(verdict, header.get(12)[:8], header.raw(1) + header.raw(2))
    filled = _BLANK.sub(lambda blank: values[blank[1]], form)
    return "".join(f"{line.rstrip(header.raw(1))}\r" for line in filled.split("\r")).encode("latin-1")


def awaits_reply(message: bytes) -> bool:
    """Whether its sender waits to hear that it was stored, and so sends it again if the connection closes first."""
    return _code(header_of(message) or _salvaged_header(message), AckKind.STORED) is not None


def _salvaged_header(message: bytes) -> Segment:
    """With its control id, where only MSH-2 is at fault, so that the sender can tell which message was refused."""
    fields = message[:HEADER_BYTES].split(b"|", 2)
    repaired = header_of(b"MSH|^~\\&|" + fields[2]) if len(fields) == 3 and fields[0].endswith(b"MSH") else None
    return repaired or _ANY_HEADER


def prepare() -> None:
    """Load hl7apy's tables now, so that no sender waits for them."""
    _form(AckKind.STORED, "2.5.1", _STANDARD_MARKS)


@lru_cache(maxsize=64)
def _form(verdict: AckKind, version: str, marks: str) -> str:
    _, _, error, words = verdict.value
    ack = Message("ACK", version="2.5.1")
    msh, msa = ack.msh, ack.add_segment("MSA")
    msh.msh_3, msh.msh_4, msh.msh_5, msh.msh_6 = "@f5@", "@f6@", "@f3@", "@f4@"
    msh.msh_7, msh.msh_10, msh.msh_11, msh.msh_12, msh.msh_18 = "@time@", "@id@", "@f11@", "@f12@", "@f18@"
    msh.msh_9 = "ACK^@trigger@" if version < "2.3.1" else "ACK^@trigger@^ACK"
    msa.msa_1, msa.msa_2 = "@code@", "@f10@"
    if error:
        msa.msa_3 = words
    if error and version >= "2.5":  # ERR had another layout until then
        err = ack.add_segment("ERR")
        err.err_3, err.err_4, err.err_8 = f"{error}^HL70357", "E", words
    body = ack.to_er7().removeprefix(f"MSH{_STANDARD_MARKS}")
    return f"MSH{marks}" + str(body).translate(str.maketrans(_STANDARD_MARKS, marks[:5]))
