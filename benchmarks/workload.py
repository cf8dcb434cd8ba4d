"""The notes that are timed, and the messages that carry them."""

import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

from corpus import hospitals
from corpus.hospitals.hospital import Hospital
from tests.messages import MRN_AUTHORITY, MRN_SYSTEM, document_reference, mdm

FEWEST_WORDS, MOST_WORDS = 300, 650
FEWEST_HOSPITAL_WORDS = 885
HELD_OUT = ("epic-county", "meditech-community")

Format = Callable[[str, int], bytes]


@dataclass(frozen=True)
class Workload:
    timed: list[str]
    warming: list[str]  # all the others

    @classmethod
    def read(cls, file: Path) -> "Workload":
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            texts = list(dict.fromkeys(json.loads(line)["text"] for line in lines))
        timed = [text for text in texts if _is_usual(text)]
        return cls(timed, [text for text in texts if not _is_usual(text)])

    @classmethod
    def of_hospital(cls, name: str, count: int) -> "Workload":
        """`count` different notes of about 950 words, and 800 others from which the site learns its templates."""
        hospital = Hospital(Path(hospitals.__file__).parent / name)
        counted = [note["text"] for note in hospital.unlabelled(800, seed=1)]
        made = (note["text"] for note in hospital.unlabelled(40 * count, seed=2))
        return cls(list(islice((text for text in made if len(text.split()) >= FEWEST_HOSPITAL_WORDS), count)), counted)

    @property
    def mean_words(self) -> float:
        return sum(len(text.split()) for text in self.timed) / len(self.timed)

    def text(self, number: int) -> str:
        return self.timed[number % len(self.timed)]

    def messages(self, form: Format, numbers: Iterable[int]) -> Iterator[bytes]:
        """Each has a document and a patient of its own, so none is taken for a repeat."""
        return (form(self.text(number), number) for number in numbers)


def _is_usual(text: str) -> bool:
    return FEWEST_WORDS <= len(text.split()) <= MOST_WORDS


def record_number(number: int) -> str:
    return f"M{number:08}"


def visit_number(number: int) -> str:
    return f"V{number:09}^^^{MRN_AUTHORITY}"


def fhir_id(kind: str, number: int) -> str:
    return str(uuid5(NAMESPACE_OID, f"{kind} {number}"))


def as_hl7(text: str, number: int, **fields: str) -> bytes:
    names = {"document": f"DOC{number:09}", "message_id": f"MSG{number:010}", "visit": visit_number(number)}
    return mdm(text, **names | {"patient": record_number(number)} | fields)


def as_fhir(text: str, number: int, **elements: object) -> bytes:
    """With ids as long as a record system's, and the identifiers that one sends beside them."""
    document, patient, encounter = (fhir_id(kind, number) for kind in ("document", "patient", "encounter"))
    number_sent = {"system": MRN_SYSTEM, "value": record_number(number)}
    usual = {
        "identifier": [{"system": "urn:oid:2.999.2", "value": f"DOC{number:09}"}],
        "subject": {"reference": f"Patient/{patient}", "identifier": number_sent},
        "context": {"encounter": [{"reference": f"Encounter/{encounter}"}]},
    }
    return document_reference(text, id=document, **usual | elements)


FORMATS: dict[str, Format] = {"HL7": as_hl7, "FHIR": as_fhir}
