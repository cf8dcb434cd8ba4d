"""Reads MeSH's descriptor XML for a build, one record at a time, and keeps the clinical trees."""

from collections.abc import Iterator
from typing import IO

from lxml import etree

from afternote.errors import PermanentError
from afternote.library.records import Descriptor
from afternote.library.sources.markup import records

ROOT = "DescriptorRecordSet"
# Anatomy, diseases, chemicals and drugs, techniques, psychiatry and psychology, and processes.
TREES = tuple("ACDEFG")


def _strings(path: str) -> etree.XPath:
    return etree.XPath(f"{path}/text()", smart_strings=False)


_TERM = "TermList/Term[not(@IsPermutedTermYN='Y')]/String"
_TERMS = _strings(f"ConceptList/Concept[@PreferredConceptYN='Y']/{_TERM}")
_RELATED_TERMS = _strings(f"ConceptList/Concept[not(@PreferredConceptYN='Y')]/{_TERM}")
_TREES = _strings("TreeNumberList/TreeNumber")
_ACTIONS = _strings("PharmacologicalActionList/PharmacologicalAction/DescriptorReferredTo/DescriptorUI")


def read_descriptors(stream: IO[bytes]) -> Iterator[Descriptor]:
    for record in records(stream, "DescriptorRecord"):
        trees = tuple(tree for tree in _distinct(_TREES(record)) if tree.startswith(TREES))
        if not trees:
            continue
        identifier, name = (record.findtext(path, "").strip() for path in ("DescriptorUI", "DescriptorName/String"))
        if not (identifier and name):
            raise PermanentError(f"line {record.sourceline}: a descriptor needs a DescriptorUI and a DescriptorName")
        yield Descriptor(
            identifier,
            name,
            terms=_distinct(_TERMS(record)),
            related_terms=_distinct(_RELATED_TERMS(record)),
            trees=trees,
            actions=_distinct(_ACTIONS(record)),
        )


def _distinct(strings: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, strings))))
