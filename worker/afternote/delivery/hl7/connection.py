"""The MLLP client: sends one message and returns its acknowledgement. The delivery threads share one.

A connection carries one message at a time, and is closed after any fault, so a reply is never taken for another
message's. Only `Unanswered` means that the receiver may have the message.
"""

import selectors
import socket
import ssl
import time
from threading import BoundedSemaphore

from msgspec import Struct

from afternote.errors import PermanentError, TransientError, Unanswered
from afternote.fhir.errors import NotYet
from afternote.hl7 import er7
from afternote.hl7.frames import END, START, Framer
from afternote.settings import Settings
from afternote.settings.hl7_output import host_and_port
from afternote.tls import client_context

_LONGEST_REPLY = 2**20
_IDLE_SECONDS = 60  # a firewall may drop an older connection without telling either end
# HL7 table 0357.
_DUPLICATE = "205"
_BUSY = ("206", "207")  # record locked; internal error


class Acknowledgement(Struct, frozen=True):
    """An acknowledgement without its free text, which may quote the patient."""

    code: str  # MSA-1
    error: str  # ERR-3, if it is a number

    @property
    def is_accepted(self) -> bool:
        return self.code in ("AA", "CA") or self.error == _DUPLICATE

    @property
    def is_busy(self) -> bool:
        """The receiver says that the fault is its own, and not the message's."""
        return (self.code == "CE" and not self.error) or (self.code in ("AR", "CE") and self.error in _BUSY)

    def __str__(self) -> str:
        return f"{self.code}, error {self.error}" if self.error else self.code


class _Closed(Unanswered):
    """The receiver closed the connection before it replied."""


class MllpClient:
    def __init__(self, settings: Settings) -> None:
        self._address = host_and_port(settings.hl7_destination or "")
        self._timeout = settings.hl7_timeout_seconds
        files = settings.hl7_ca_file, settings.hl7_certificate_file, settings.hl7_key_file
        self._tls = client_context("hl7", *files) if settings.hl7_uses_tls else None
        self._slots = BoundedSemaphore(settings.hl7_connections)
        self._idle: list[tuple[socket.socket, float]] = []

    def send(self, message: bytes, control_id: str, start_by: float) -> Acknowledgement:
        """Nothing is sent after `start_by`, a monotonic time, when another worker may have taken the note over."""
        if not self._slots.acquire(timeout=max(start_by - time.monotonic(), 0)):
            raise NotYet("the HL7 receiver is busy with other messages", 1)
        try:
            if kept := self._kept_connection():
                try:
                    return self._exchange(kept, message, control_id, start_by)
                except _Closed as closed:  # some receivers hang up after every reply, and we may not have seen it yet
                    return self._send_again(message, control_id, start_by, closed)
            return self._exchange(self.connect(), message, control_id, start_by)
        finally:
            self._slots.release()

    def connect(self) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, self._timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._tls.wrap_socket(connection, server_hostname=self._address[0]) if self._tls else connection
        except ssl.SSLCertVerificationError as error:
            cause = f"the HL7 receiver's certificate is not trusted ({error.verify_message}): see hl7_ca_file"
        except ssl.SSLError as error:
            cause = f"no TLS with the HL7 receiver ({error.reason}): see hl7_tls and hl7_certificate_file"
        except OSError as error:
            cause = f"cannot reach the HL7 receiver: {(error.strerror or 'timed out').lower()}; see hl7_destination"
        raise TransientError(cause)

    def _send_again(self, message: bytes, control_id: str, start_by: float, first: Unanswered) -> Acknowledgement:
        """The first copy may have arrived, so anything but acceptance leaves the message in doubt."""
        try:
            reply = self._exchange(self.connect(), message, control_id, start_by)
        except TransientError:
            raise first from None
        if not reply.is_accepted:
            raise first
        return reply

    def _kept_connection(self) -> socket.socket | None:
        try:
            connection, used = self._idle.pop()
        except IndexError:
            return None
        with selectors.PollSelector() as waiting:
            waiting.register(connection, selectors.EVENT_READ)
            if time.monotonic() - used < _IDLE_SECONDS and not waiting.select(0):  # readable: it has been closed
                return connection
        connection.close()
        return None

    def _exchange(self, connection: socket.socket, message: bytes, control_id: str, start_by: float) -> Acknowledgement:
        try:
            if time.monotonic() > start_by:
                raise NotYet("the message waited too long for a connection", 1)
            reply = self._reply(connection, message, control_id)
        except BaseException:
            connection.close()
            raise
        self._idle.append((connection, time.monotonic()))
        return reply

    def _reply(self, connection: socket.socket, message: bytes, control_id: str) -> Acknowledgement:
        deadline, framer, seen = time.monotonic() + self._timeout, Framer(_LONGEST_REPLY), "nothing"
        try:
            connection.settimeout(self._timeout)
            connection.sendall(START + message + END)
            while data := connection.recv(65536):
                for frame in framer.feed(data):
                    if reply := _read_reply(frame.body, control_id):
                        return reply
                seen = "no acknowledgement of our message"
                connection.settimeout(max(deadline - time.monotonic(), 0.001))
                if time.monotonic() > deadline:
                    raise TimeoutError
        except TimeoutError:
            raise Unanswered(f"the HL7 receiver sent {seen} within hl7_timeout_seconds") from None
        except OSError:
            pass
        raise _Closed("the HL7 receiver closed the connection with no reply: see its log, and hl7_tls")


def _read_reply(body: bytes, control_id: str) -> Acknowledgement | None:
    """None unless it acknowledges this message. A receiver that could not read a message leaves MSA-2 empty."""
    try:
        first = {each.name: each for each in reversed(er7.read_segments(body, er7.read_header(body), "latin-1"))}
    except PermanentError:
        return None
    msa, err = first.get("MSA"), first.get("ERR")
    if not msa or msa.get(2) not in (control_id, "") or msa.code(1) not in ("AA", "AE", "AR", "CA", "CE", "CR"):
        return None
    # Before v2.5 the code was in MSA-6, or the fourth component of ERR-1.
    codes = (msa.get(6), *((err.get(3), err.components(1, 4)[3][:3]) if err else ()))
    return Acknowledgement(msa.code(1), next((code for code in codes if len(code) == 3 and code.isdecimal()), ""))
