"""python-hl7's MLLP server, with a chart that files, replaces and cancels documents as a record system would."""

import asyncio
import base64
import threading
from collections import defaultdict
from contextlib import suppress

import hl7
import pytest
from hl7.mllp import start_hl7_server

from afternote.programs import free_port

# Answers that take the place of an acknowledgement code. The message is filed under each of them.
HANG_UP, SILENCE = "hang up", "silence"


def field(message, segment, position):
    fields = message.segment(segment)
    return str(fields[position]) if position < len(fields) else ""


def event_of(message):
    return field(message, "EVN", 1)


def text_of(message):
    return "\n".join(message.unescape(str(obx[5])) for obx in message.segments("OBX"))


def pdf_of(message):
    return base64.b64decode(field(message, "OBX", 5).split("^")[4], validate=True)


class Hl7Server:
    """`answer` is given each message, and returns None to file it, or a code such as "AE" or "AR 207" to refuse it."""

    def __init__(self, tls=None, *, hangs_up=False):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.answer = lambda message: None
        self.received = []
        self.documents = {}  # those that stand, by TXA-12
        self.faults = []  # what a sender must never do
        self._filed = {}
        self._tls, self._hangs_up = tls, hangs_up
        self._writers = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self):
        starting = start_hl7_server(self._serve, "127.0.0.1", self.port, ssl=self._tls, encoding="utf-8", limit=2**22)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()

    def answer_next(self, *answers):
        waiting = iter(answers)
        self.answer = lambda message: next(waiting, None)

    def events(self):
        return [event_of(message) for message in self.received]

    def charts(self):
        """For each patient's number, the text of each document that stands."""
        found = defaultdict(list)
        for message in list(self.documents.values()):
            found[field(message, "PID", 3).partition("^")[0]].append(text_of(message))
        return {patient: sorted(texts) for patient, texts in found.items()}

    async def _close(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            while self._reply(await reader.readblock(), writer):
                pass
        self._writers.discard(writer)
        writer.close()

    def _reply(self, block, writer):
        """Says whether the connection stays open."""
        message = hl7.parse(block.decode())
        self.received.append(message)
        answer = self.answer(message)
        if answer in (None, HANG_UP, SILENCE):
            answer = self._file(message) or answer or "AA"
        if answer not in (HANG_UP, SILENCE):
            code, _, error = answer.partition(" ")
            ack = str(message.create_ack(code)).rstrip("\r")
            writer.writeblock(f"{ack}\rERR|||{error}^Patient DOE^HL70357|E\r".encode() if error else ack.encode())
        return answer != HANG_UP and not self._hangs_up

    def _file(self, message):
        control_id, event = field(message, "MSH", 10), event_of(message)
        if control_id in self._filed:
            if self._filed[control_id] != str(message):
                self.faults.append(f"two different messages are {control_id}")
            return None
        document = field(message, "TXA", 12)
        ended = {"T02": None, "T10": field(message, "TXA", 13), "T11": document}[event]
        if ended is not None:
            if ended not in self.documents or field(self.documents[ended], "PID", 3) != field(message, "PID", 3):
                self.faults.append(f"{control_id} ends a document that its patient does not have")
                return "AE 204"
            del self.documents[ended]
        if event != "T11":
            self.documents[document] = message
        self._filed[control_id] = str(message)
        return None


@pytest.fixture
def receiver():
    with Hl7Server() as server:
        yield server
    assert server.faults == []
