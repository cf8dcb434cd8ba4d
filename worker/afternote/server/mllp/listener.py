"""The MLLP listener. A message is acknowledged only once it is on Redis's disk; reading it is the worker's job.

A message that cannot be stored gets no reply, and its connection is closed. Interface engines then keep it and send it
again, where Mirth would file a negative reply as an error and go on to the next message.
"""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import islice

from afternote.errors import PermanentError, TransientError
from afternote.hl7.acknowledgements import AckKind, acknowledgement, awaits_reply, prepare
from afternote.hl7.er7 import header_of, trimmed
from afternote.hl7.frames import END, START, Frame, Framer
from afternote.intake.reader import stand_in_for
from afternote.intake.splitting import TOO_LARGE, hl7_messages, is_json
from afternote.logs import log
from afternote.server.budget import SPENT, Budget
from afternote.settings import Settings
from afternote.store.queues.inbox import AsyncInbox
from afternote.tls import server_context

_READ_BYTES = 2**16
_BATCH_MESSAGES = 200  # stored at once
_RETRY_SECONDS = 0.5
_OUTAGE_SECONDS = 3  # less than an engine usually waits for a reply
_ACCEPTING_SECONDS = 0.1
_CLOSING_SECONDS = 5
_WAITING = "not stopping until messages that ask for no acknowledgement are stored: if killed, have them sent again"
# Bare HL7, a TLS greeting, or HTTP, by which a web page could otherwise post a frame to a loopback port.
_OTHER_PROTOCOL = re.compile(rb"MSH|\x16\x03|[A-Z]{3,7} /")


@asynccontextmanager
async def mllp_listener(settings: Settings, inbox: AsyncInbox) -> AsyncIterator[int]:
    """Listen until the block ends. Gives the port, which the system chooses if `mllp_port` is 0."""
    prepare()
    listener = _Listener(settings, inbox)
    tls = server_context("mllp", settings.mllp_certificate_file, settings.mllp_key_file, settings.mllp_client_ca_file)
    try:
        server = await asyncio.start_server(
            listener.connected, settings.mllp_host, settings.mllp_port, ssl=tls, limit=_READ_BYTES, backlog=1024
        )
    except OSError as error:
        where = f"{settings.mllp_host}:{settings.mllp_port}"
        raise PermanentError(f"cannot listen for MLLP on {where}: {error.strerror}") from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        await asyncio.sleep(_ACCEPTING_SECONDS)  # a connection may hold a whole message before it is accepted
        server.close()
        await listener.close()


class _Unanswered(Exception):
    """The connection is to be closed with no reply, for the cause given."""


class _Listener:
    def __init__(self, settings: Settings, inbox: AsyncInbox) -> None:
        self._settings = settings
        self._inbox = inbox
        self._connections: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        self._unstored: dict[object, tuple[bytes, float]] = {}  # each message in hand, and when it came
        self._budget = Budget(settings.max_message_bytes)
        self._refusal = ""

    def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= self._settings.mllp_max_connections:
            log.warning("MLLP connection refused", cause="more than mllp_max_connections")
            writer.transport.abort()
            return
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections[task] = writer
        task.add_done_callback(self._connections.pop)

    async def close(self) -> None:
        """Store what has arrived, since a sender that asks for no acknowledgement will not send it again."""
        for writer in self._connections.values():
            with suppress(OSError, AttributeError):  # it has just closed
                writer.get_extra_info("socket").shutdown(socket.SHUT_RD)
        await self._let_connections_end()
        while arrived := self._oldest_never_resent():
            log.error(_WAITING, since=datetime.fromtimestamp(arrived, UTC).isoformat(timespec="seconds"))
            while self._oldest_never_resent():
                await asyncio.sleep(_RETRY_SECONDS)
            await self._let_connections_end()  # more may wait to be read behind those
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _let_connections_end(self) -> None:
        if self._connections:
            await asyncio.wait(self._connections, timeout=_CLOSING_SECONDS)

    def _oldest_never_resent(self) -> float | None:
        """When the first of the unstored messages came whose senders await no reply."""
        return next((arrived for message, arrived in self._unstored.values() if not awaits_reply(message)), None)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            # Senders stay connected and idle for days; this frees the places of those that vanished.
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            with self._budget.share() as hold:
                await self._read_frames(reader, writer, hold)
        except _Unanswered as cause:
            log.warning("MLLP connection closed, so that its sender sends again", cause=str(cause))
        except OSError as error:
            log.warning("MLLP connection dropped", cause=type(error).__name__)
            writer.transport.abort()
        except Exception:
            log.exception("MLLP connection failed")
        finally:
            writer.close()

    async def _read_frames(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, hold: Callable[[int], bool]
    ) -> None:
        framer = Framer(self._settings.max_message_bytes)
        data = await reader.read(_READ_BYTES)
        if _OTHER_PROTOCOL.match(data):
            log.warning("MLLP connection refused", cause="the sender does not speak MLLP, or expects TLS")
            writer.write(_framed([acknowledgement(data, AckKind.NOT_FRAMED)]))
            return
        while data:
            await self._answer_all(framer.feed(data), writer)
            async with asyncio.timeout(self._settings.mllp_stall_seconds) as deadline:
                await writer.drain()
                while not hold(framer.held):
                    if awaits_reply(framer.head):
                        raise _Unanswered(SPENT)
                    await asyncio.sleep(_RETRY_SECONDS)
                if not framer.within_frame:
                    deadline.reschedule(None)
                data = await reader.read(_READ_BYTES)
        if framer.within_frame:
            log.warning("MLLP message lost", cause="the connection ended within it")

    async def _answer_all(self, frames: list[Frame], writer: asyncio.StreamWriter) -> None:
        """In order, and none after a frame that gets no answer, since its sender would take the next for it."""
        for reply in await asyncio.gather(*map(self._answer, frames), return_exceptions=True):
            if isinstance(reply, BaseException):
                raise reply
            writer.write(reply)

    async def _answer(self, frame: Frame) -> bytes:
        body = trimmed(frame.body)
        if not body:  # some engines keep a connection alive with empty frames
            return b""
        if frame.too_large:
            log.warning("MLLP message refused", cause=TOO_LARGE)
            return _framed([await self._keep(stand_in_for(body), body, AckKind.TOO_LARGE)])
        if body.rfind(b"MSH") <= 0:
            return _framed([await self._take(body)])
        messages = hl7_messages([body])
        replies: list[bytes | None] = []
        while some := list(islice(messages, _BATCH_MESSAGES)):
            replies += await asyncio.gather(*map(self._take, some))
        if body.startswith((b"FHS", b"BHS")) and any(replies):
            return _framed([b"BHS|^~\\&\r", *replies, b"BTS|%d\r" % sum(map(bool, replies))])
        return _framed(replies)

    async def _take(self, message: bytes) -> bytes | None:
        header = header_of(message)
        if header is None:
            log.warning("MLLP message refused", cause="no readable MSH segment")
            if not is_json(message):  # FHIR JSON would be processed as a note, and MLLP has no login
                await self._store(message)  # for its recorded outcome
            return acknowledgement(message, AckKind.NOT_HL7)
        if header.code(9) == "ACK":
            return None
        return await self._keep(message, message, AckKind.STORED)

    async def _keep(self, stored: bytes, message: bytes, verdict: AckKind) -> bytes | None:
        self._unstored[ticket := object()] = message, time.time()
        try:
            return await self._store_or_refuse(stored, message, verdict)
        finally:
            del self._unstored[ticket]

    async def _store_or_refuse(self, stored: bytes, message: bytes, verdict: AckKind) -> bytes | None:
        arrived = time.monotonic()
        while not await self._store(stored):
            if self._settings.mllp_outage_reply == "reject":
                if refusal := acknowledgement(message, AckKind.NOT_STORED):
                    return refusal
            elif awaits_reply(message) and time.monotonic() - arrived > _OUTAGE_SECONDS:
                raise _Unanswered(self._refusal)
            # A sender that awaits no reply would not send again, so it waits for as long as it takes.
            await asyncio.sleep(_RETRY_SECONDS)
        return acknowledgement(message, verdict)

    async def _store(self, message: bytes) -> bool:
        """Logs when refusing starts and ends, not for each message."""
        try:
            await self._inbox.put(message, self._settings.mllp_source)
        except TransientError as error:
            if str(error) != self._refusal:
                log.error("MLLP listener is refusing messages", cause=str(error))
            self._refusal = str(error)
            return False
        if self._refusal:
            log.info("MLLP listener is taking messages again")
            self._refusal = ""
        return True


def _framed(replies: list[bytes | None]) -> bytes:
    body = b"".join(filter(None, replies))
    return START + body + END if body else b""
