"""Input that would take gigabytes is refused with its cause. Each case is read in a process with a memory cap."""

import gzip
import json
import subprocess
import sys
import zlib

import pytest

from afternote.errors import PermanentError
from afternote.intake.files import split_file
from afternote.intake.reader import read_message
from afternote.settings import Settings
from afternote.store.failures import list_failures
from tests.intake.documents import docx, pdf_of
from tests.intake.reading import one
from tests.messages import attachment, bundle, cda_sections, document_reference, encapsulated, mdm, pdf, resource
from tests.runtime.site import ASTHMA, Site, descendants, is_alive, until

MIB = 2**20
READER = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (500 * 2**20,) * 2)
from afternote.intake.files import read_file
from afternote.intake.reader import read_message
from afternote.settings import Settings
path, settings = pathlib.Path(sys.argv[1]), Settings()
events = read_message(path.read_bytes(), settings) if path.name == "inbox" else read_file(path, settings)
print(json.dumps([(event.outcome, event.reason) for event in events]))
"""


def deflated(piece, mebibytes):
    """One compressed MiB over and over, which is quick to make. A reader must stop long before the missing end."""
    packer = zlib.compressobj(9)
    first, later = (packer.compress(piece * (MIB // len(piece))) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * (mebibytes - 1)


def gzipped(start, piece, mebibytes):
    return gzip.compress(start) + gzip.compress(piece * (MIB // len(piece))) * mebibytes


def cancellations(count):
    entry = b'{"request":{"method":"DELETE","url":"DocumentReference/%d"}}'
    return b'{"resourceType":"Bundle","entry":[%b]}' % b",".join(entry % number for number in range(count))


def notes_sharing_a_binary():
    binary = resource(resourceType="Binary", id="b", **attachment("Gout. " * 150_000))
    content = [{"attachment": {"url": "Binary/b"}}]
    return bundle(binary, *(document_reference(id=f"D{number}", content=content) for number in range(1000)))


def attached(data):
    return mdm(None, segments=[encapsulated(data, "^")])


CASES = {
    "PDF stream": ("inbox", lambda: attached(pdf_of(deflated(b" ", 900), "/Filter/FlateDecode")), "too much memory"),
    "tiny OBX": ("inbox", lambda: mdm() + b"OBX|1|TX|||a||||||F\r" * 1_600_000, "segments"),
    "tiny fields": ("inbox", lambda: mdm() + b"OBX" + b"|ab" * 11_000_000, "delimiters"),
    "HL7 batch": ("inbox", lambda: mdm(None, event="T11") * 90_000, "max_documents"),
    "cancellations": ("inbox", lambda: cancellations(200_000), "max_documents"),
    "empty objects": ("inbox", lambda: b"[" + b"{}," * 11_000_000 + b"{}]", "too many values"),
    "shared Binary": ("inbox", notes_sharing_a_binary, "together"),
    "gzip attachment": ("inbox", lambda: attached(gzip.compress(bytes(40 * MIB), 1)), "max_message_bytes"),
    "Word zip": ("a.docx", lambda: docx(" " * 40 * MIB), "max_message_bytes"),
    "Word tags": ("a.docx", lambda: docx("<w:p/>" * 5_000_000), "tags"),
    "C-CDA tags": ("a.xml", lambda: cda_sections(("Plan", "<br/>" * 6_000_000)), "tags"),
    "HTML words": ("a.html", lambda: b"<p>" + b"ab " * 3_000_000, "max_text_characters"),
    "RTF groups": ("a.rtf", lambda: b"{\\rtf1" + b"{}" * 16_000_000, "braces"),
    "gzip line": ("a.hl7.gz", lambda: gzipped(mdm()[:-1], b"a", 1500), "max_message_bytes"),
    "gzip segments": ("a.hl7.gz", lambda: gzipped(mdm(), b"OBX|1|TX|||ab|F\r", 1500), "max_message_bytes"),
    "gzip JSON": ("a.json.gz", lambda: gzipped(b'{\n"a":\n[\n', b"1,\n\n", 1500), "max_message_bytes"),
}


@pytest.mark.parametrize(("name", "make", "cause"), CASES.values(), ids=CASES)
def test_a_bomb_is_refused_within_500_mb(tmp_path, name, make, cause):
    path = tmp_path / name
    path.write_bytes(make())
    done = subprocess.run([sys.executable, "-c", READER, path], capture_output=True, text=True, check=False)
    path.unlink()
    assert done.returncode == 0, done.stderr[-500:]
    ((outcome, reason),) = json.loads(done.stdout)
    assert (outcome, cause in reason) == ("rejected", True), reason


def test_a_pdf_bomb_keeps_its_message_id_and_does_not_cost_the_next_pdf():
    bomb = one(attached(pdf_of(deflated(b" ", 900), "/Filter/FlateDecode")))
    assert (bomb.outcome, bomb.document.value, bool(bomb.message_id)) == ("rejected", "D1", True)
    assert one(attached(pdf("Gout"))).text == "Gout"


@pytest.mark.parametrize("note", [mdm, lambda text: document_reference(text) + b"\n"], ids=["hl7", "ndjson"])
@pytest.mark.parametrize("large", ["x" * 25_000, "a longer line\n" * 600], ids=["line", "lines"])
def test_a_message_that_is_too_large_costs_a_file_only_itself(tmp_path, note, large):
    settings, bodies = Settings(max_message_bytes=9000), []
    (tmp_path / "a").write_bytes(note("One") + note(large) + note("Two"))
    with pytest.raises(PermanentError, match="max_message_bytes"):
        bodies.extend(split_file(tmp_path / "a", settings))
    texts = [event.text for body in bodies for event in read_message(body, settings)]
    assert list(filter(None, texts)) == ["One", "Two"]


def test_a_worker_reads_pdfs_and_leaves_no_process_behind(tmp_path):
    with Site(tmp_path) as site:
        worker = site.start_worker(1)
        site.send(attached(pdf_of(deflated(b" ", 900), "/Filter/FlateDecode")), attached(pdf(ASTHMA)))
        assert (len(site.bundles()), len(list(list_failures(site.redis)))) == (1, 1)
        children = descendants(worker.pid)
    until(lambda: not any(map(is_alive, children)))
