"""A PDF's text, from a child process that has a memory limit and a time limit.

PDFium inflates streams in C, where no Python limit reaches, so a small file could take gigabytes. Each process that
reads PDFs starts one child when it first needs it and keeps it. The child ends when its parent does.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from afternote.errors import PermanentError
from afternote.intake.attachments.values import NoText, Text
from afternote.settings.intake import IntakeSettings

_PROGRAM = "from afternote.intake.attachments.pdf_child import serve; serve()"


class _Child:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: dict[str, int], data: bytes) -> bytes:
        """The reply, which is empty if the file ended the child."""
        with self._lock:
            for _ in range(2):
                reply = self._exchange(json.dumps(request).encode() + b"\n", data)
                # It may have been killed, or been left short of memory by earlier files, so a new one tries too.
                if reply or self.stop() == -signal.SIGPROF:
                    break
            return reply

    def stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        with suppress(BrokenPipeError), process:
            pass
        return process.wait()

    def _exchange(self, header: bytes, data: bytes) -> bytes:
        if self._process is None:
            pipe, command = subprocess.PIPE, [sys.executable, "-P", "-c", _PROGRAM]
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
            )
        process = self._process
        assert process.stdin
        assert process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.writelines((header, data))
                process.stdin.flush()
            reply: bytes = process.stdout.readline()
        except BaseException:  # its late reply must never be taken for the next file's
            self.stop()
            raise
        if reply.endswith(b"\n"):
            return reply
        process.wait()
        return b""


_children: dict[int, _Child] = {}  # by process id, since a fork must not share its parent's pipes


def pdf_text(data: bytes, settings: IntakeSettings) -> Text:
    child = _children.setdefault(os.getpid(), _Child())
    request = {"size": len(data), "pages": settings.max_pdf_pages, "characters": settings.max_text_characters}
    line = child.ask(request, data)
    if not line:
        raise PermanentError("the PDF takes too much memory or time to read")
    reply = json.loads(line)
    if reply["error"]:
        raise PermanentError(reply["error"])
    if not reply["words"].strip():
        raise NoText(reply["unread"] or "the PDF has no text layer, as with a scan")
    return Text(reply["words"], reply["unread"])


@atexit.register
def _stop_child() -> None:
    if child := _children.get(os.getpid()):
        child.stop()
