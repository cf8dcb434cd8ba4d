"""The child process of `pdf`. It reads a line of JSON and a file from its input, and answers with a line of JSON."""

import json
import resource
import signal
import sys
from contextlib import closing, suppress

import pypdfium2

from afternote.errors import PermanentError
from afternote.intake.attachments.pdf_page import has_picture, page_text

MAX_MEMORY = 300 * 2**20
MAX_SECONDS = 10  # of CPU time, for one file
_FEWEST_CHARACTERS = 100  # a picture with fewer beside it is a scan under a fax's header


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the note
    with suppress(ValueError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        data = sys.stdin.buffer.read(request["size"])
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
        words = unread = error = ""
        try:
            words, unread = _read(data, request["pages"], request["characters"])
        except pypdfium2.PdfiumError:
            unread = "the PDF is damaged or needs a password"
        except PermanentError as fault:
            error = str(fault)
        print(json.dumps({"words": words, "unread": unread, "error": error}), flush=True)


def _read(data: bytes, max_pages: int, room: int) -> tuple[str, str]:
    """The words, and why some are missing."""
    pages, scanned = [], False
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        pdf.init_forms()
        if len(pdf) > max_pages:
            raise PermanentError("the PDF has more pages than max_pdf_pages")
        for page in pdf:
            with closing(page), closing(page.get_textpage()) as layer:
                room -= layer.count_chars()
                if room < 0:
                    raise PermanentError("the PDF has more text than max_text_characters")
                pages.append(page_text(page, layer))
                scanned |= len(pages[-1]) < _FEWEST_CHARACTERS and has_picture(page)
    words = "\f".join(pages)
    return words, "a page of the PDF is a scan" if scanned and words.strip() else ""
