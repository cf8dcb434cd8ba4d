"""Merges the vocabulary, MedlinePlus's titles and MeSH into one table of terms. The lexicon's compiler calls it.

A term keeps the first meaning that it gets, unless the site defines it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.language import titles, words
from afternote.language.lexicon import Concept, Origin, Reading, pack, unpack
from afternote.language.tokens import STOP, WEAK_STOP, Tokenizer
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.library.records import Descriptor, PageRecord
from afternote.library.vocabulary import NO_CONCEPT, Choice, Vocabulary
from afternote.links import SemanticType

LONGEST_TERM = 7  # words; no note spells out a longer synonym
SHALLOWEST_FALLBACK = 2  # dots in a tree number; above that lie headings such as "Heart Diseases"


def is_abbreviation(term: str) -> bool:
    return term.isalnum() and len(term) <= 7 and sum(map(str.isupper, term)) >= 2


class LexiconBuilder:
    def __init__(self) -> None:
        self.concepts: list[Concept] = []
        self.vocabulary_size = 0  # the first concepts are the vocabulary's
        self.terms: Trie = {}
        self.abbreviations: dict[str, list[Reading]] = {}
        self.words: set[str] = set()
        self._bags: dict[tuple[str, ...], int] = {}  # the vocabulary's terms, whatever their word order
        self.site_concepts: set[str] = set()  # those that the site has placed under a broader one
        self._site_readings: set[Reading] = set()
        self._found_terms: list[Trie] = []
        self.keys = Tokenizer().phrase

    def add_vocabulary(self, vocabulary: Vocabulary) -> None:
        definitions = vocabulary.definitions
        self.vocabulary_size = len(definitions)
        number = {definition.name.lower(): index for index, definition in enumerate(definitions)}
        for sense in vocabulary.senses:
            known = sense.concept != NO_CONCEPT
            meaning = pack(number[sense.concept.lower()], Origin.VOCABULARY) if known else None
            context = frozenset(key for word in sense.context for key in self.keys(word))
            self._add_reading(Reading(sense.abbreviation, meaning, context, sense.default))
        ambiguous = {reading.form for readings in self.abbreviations.values() for reading in readings}
        turnable = []
        for index, definition in enumerate(definitions):
            broader: list[str] = []
            while name := definitions[number[broader[-1].lower()] if broader else index].broader:
                if name.lower() in map(str.lower, (definition.name, *broader)):
                    raise PermanentError(f"the vocabulary's `broader` makes a circle at “{name}”")
                broader.append(definitions[number[name.lower()]].name)
            self.concepts.append(Concept(definition.name, definition.type, definition.pages, tuple(broader)))
            for term in definition.terms:
                meaning = pack(index, Origin.VOCABULARY, term.route)
                if term.text in ambiguous or term.text.removesuffix("s") in ambiguous:
                    continue
                if is_abbreviation(term.text):
                    self._add_reading(Reading(term.text, meaning))
                else:
                    self._add(keys := self.keys(term.text), meaning)
                    turnable.append((keys, meaning))
                    self._bags.setdefault(_bag(keys), index)
        for keys, meaning in turnable:
            for variant in _variants(keys):
                self._add(variant, meaning)

    def add_pages(self, records: Sequence[PageRecord]) -> None:
        ordered = sorted(records, key=_precedence)
        owners = [self._add_title(record) for record in ordered]
        for record, owner in sorted(zip(ordered, owners, strict=True), key=lambda pair: pair[0].is_topic):
            for synonym in record.synonyms:
                if owner is not None and _is_true_synonym(synonym, record):
                    self._add_found(synonym, pack(owner, Origin.SYNONYM))

    def add_mesh(self, descriptors: Sequence[Descriptor], records: Sequence[PageRecord]) -> None:
        by_id = {descriptor.id: descriptor for descriptor in descriptors}
        topics = {record.mesh[0]: record.url for record in records if len(record.mesh) == 1}
        owners: dict[str, int] = {}
        for descriptor in descriptors:
            classes = (tree for action in descriptor.actions if action in by_id for tree in by_id[action].trees)
            owner = self._add_descriptor(descriptor, (*descriptor.trees, *classes), topics.get(descriptor.id))
            if owner is not None:
                owners[descriptor.id] = owner
        by_tree = {tree: owner for id_, owner in owners.items() for tree in by_id[id_].trees}
        for id_, owner in owners.items():
            concept = self.concepts[owner]
            if concept.searched:
                self.concepts[owner] = concept = replace(concept, fallback=self._broader_pages(by_id[id_], by_tree))
            for term in by_id[id_].related_terms:
                self._add_related(term, owner, concept)

    def drop_untyped(self) -> None:
        """Removes the titles that name no illness or treatment, such as "Anterior" or "Health Facilities"."""
        for node in self._found_terms:
            if self.concepts[unpack(node[VALUE])[0]].type is SemanticType.OTHER:
                del node[VALUE]
        _prune(self.terms)

    def _add_title(self, record: PageRecord) -> int | None:
        semantic_type = titles.type_of_page(record.url, record.title)
        name, tag = record.title, titles.patient_of(record.title)
        if semantic_type is SemanticType.MEDICINE:
            name, tag = titles.split_route(name)
        elif "Symptoms" in record.groups:
            semantic_type = SemanticType.SYMPTOM
        owner = self.find(name)
        if owner is not None:
            self._add_found(name, pack(owner, Origin.TITLE))
        if owner is None and " - " not in name:
            owner = self.new(Concept(titles.plain_name(name), semantic_type, (Choice(record.url, tag),)))
            self._add_found(name, pack(owner, Origin.TITLE))
        elif owner is not None and tag and semantic_type is SemanticType.MEDICINE:
            concept = self.concepts[owner]
            if all(tag != choice.tag and record.url != choice.url for choice in concept.pages):
                self.concepts[owner] = replace(concept, pages=(*concept.pages, Choice(record.url, tag)))
        return owner

    def _add_descriptor(self, descriptor: Descriptor, trees: tuple[str, ...], topic: str | None) -> int | None:
        semantic_type = titles.type_of_trees(descriptor.trees)
        if semantic_type is SemanticType.OTHER:
            return None
        names = [_uninverted(name) for name in (descriptor.name, *descriptor.terms)]
        known = list(dict.fromkeys(owner for owner in map(self.find, names) if owner is not None))
        for owner in known:
            concept = self.concepts[owner]
            unknown = (
                concept.type is SemanticType.OTHER and concept.pages and semantic_type is not SemanticType.MEDICINE
            )
            self.concepts[owner] = replace(
                concept, trees=concept.trees or trees, type=semantic_type if unknown else concept.type
            )
        if not known:
            is_heading = min(tree.count(".") for tree in descriptor.trees) < SHALLOWEST_FALLBACK
            if semantic_type is SemanticType.MEDICINE or (is_heading and not topic):
                return None
            pages = (Choice(topic),) if topic else ()
            known = [
                self.new(Concept(titles.plain_name(names[0]), semantic_type, pages, trees=trees, searched=not topic))
            ]
        for name in names:
            self._add_found(name, pack(known[0], Origin.MESH))
        return known[0]

    def _add_related(self, term: str, owner: int, concept: Concept) -> None:
        """A medicine's related terms are its brands and salts; a disease's are narrower diseases."""
        name = _uninverted(term)
        if concept.type is SemanticType.MEDICINE:
            self._add_found(name, pack(owner, Origin.MESH))
        elif concept.type is SemanticType.CONDITION and self._is_usable(name) and self.find(name) is None:
            pages = concept.pages or concept.fallback
            broader = (concept.name, *concept.broader)
            narrower = Concept(titles.plain_name(name), concept.type, (), broader, concept.trees, pages, True)
            self._add_found(name, pack(self.new(narrower), Origin.MESH))

    def _broader_pages(self, descriptor: Descriptor, by_tree: dict[str, int]) -> tuple[Choice, ...]:
        for levels in (1, 2):
            for tree in descriptor.trees:
                above = tree.rsplit(".", levels)[0]
                exact_enough = above.count(".") >= SHALLOWEST_FALLBACK and above in by_tree
                if exact_enough and (pages := self.concepts[by_tree[above]].pages):
                    return pages
        return ()

    def new(self, concept: Concept) -> int:
        self.concepts.append(concept)
        return len(self.concepts) - 1

    def find(self, term: str, *, short: bool = False) -> int | None:
        """The concept that a whole term names. An abbreviation of under four letters counts only if `short`."""
        keys = self.keys(term)
        end, meaning = longest(self.terms, keys, 0)
        if end == len(keys) and meaning is not None:
            return unpack(meaning)[0]
        if _bag(keys) in self._bags:
            return self._bags[_bag(keys)]
        readings = self.abbreviations.get(keys[0], []) if len(keys) == 1 and (short or len(term) > 3) else []
        if short and len(readings) > 1:
            readings = [reading for reading in readings if reading.default]
        if len(readings) == 1 and readings[0].meaning is not None:
            return unpack(readings[0].meaning)[0]
        return None

    def names_of(self, terms: Iterable[str]) -> set[str]:
        """The names of the concepts that the terms stand for."""
        return {self.concepts[number].name for term in terms if (number := self.find(term, short=True)) is not None}

    def is_free(self, term: str) -> bool:
        """Whether a term of the site's pages is new, and is not a word that notes use for other things."""
        keys = self.keys(term)
        if not keys or self.find(term) is not None or (len(keys) == 1 and keys[0] in self.abbreviations):
            return False
        return is_abbreviation(term) or (self._is_usable(term) and not (len(keys) == 1 and keys[0] in words.BODY))

    def define(self, term: str, concept: int, context: Sequence[str] = ()) -> None:
        """Gives a site's term its meaning, in place of any that it had. With `context`, only near those words."""
        keys, meaning = self.keys(term), pack(concept, Origin.VOCABULARY)
        if len(keys) == 1 and (context or is_abbreviation(term) or keys[0] in self.abbreviations):
            reading = Reading(term, meaning, frozenset(key for word in context for key in self.keys(word)), not context)
            node, known = node_for(self.terms, keys), self.abbreviations.get(keys[0], [])
            if not context:
                known = [one for one in known if one in self._site_readings and one.context]
            elif node.get(VALUE) is not None and not known:
                known = [Reading(term, node[VALUE])]
            self._site_readings.add(reading)
            self.abbreviations[keys[0]], node[VALUE] = list(dict.fromkeys((*known, reading))), None
        elif keys:
            node_for(self.terms, keys)[VALUE] = meaning
            self._add(keys, meaning)

    def _is_usable(self, term: str) -> bool:
        """False for fragments, everyday words and NLM's abbreviations, which in a note mean something else."""
        short = len(term) < 4 or is_abbreviation(re.sub(r"[\W\d]", "", term)) or term.lower() in words.ORDINARY
        fragment = term.split(" ", 1)[0].lower() in words.OPEN
        return not short and not fragment and term.count(" ") < LONGEST_TERM and not re.search(r"[,;\[(]", term)

    def _add_found(self, term: str, meaning: int) -> None:
        term = re.sub(r" \(.*\)$", "", term)
        if self._is_usable(term):
            keys = self.keys(term)
            if (same := self._bags.get(_bag(keys))) is not None:
                meaning = pack(same, Origin.VOCABULARY)
            is_free = len(keys) > 1 or (keys and keys[0] not in self.abbreviations and keys[0] not in words.BODY)
            if is_free and VALUE not in (node := node_for(self.terms, keys)):
                self._add(keys, meaning)
                self._found_terms.append(node)

    def _add(self, keys: list[str], meaning: int) -> None:
        node = node_for(self.terms, keys)
        if node.get(VALUE) is None:
            node[VALUE] = meaning
        self.words.update(key for key in keys if len(key) > 5)

    def _add_reading(self, reading: Reading) -> None:
        keys = self.keys(reading.form)
        if len(keys) == 1:
            self.abbreviations.setdefault(keys[0], []).append(reading)
            node_for(self.terms, keys).setdefault(VALUE, None)
        elif reading.default and reading.meaning is not None:
            self._add(keys, reading.meaning)


def _variants(keys: list[str]) -> Iterator[list[str]]:
    """Other orders of a term's words, and its form without dots and small words."""
    bare = [key for key in keys if key not in (STOP, WEAK_STOP, "the", "of", "in", "a")]
    if 1 < len(bare) < len(keys) and keys[-1] != "a":
        yield bare
    for cut in range(1, len(bare)):
        site, head = bare[:cut], bare[cut:]
        if all(key in words.BODY for key in site) and head[0] not in words.BODY:
            yield head + site
    if "of" in keys[1:-1]:
        cut = keys.index("of")
        yield [key for key in keys[cut + 1 :] if key != "the"] + keys[:cut]


def _bag(keys: list[str]) -> tuple[str, ...]:
    return tuple(sorted(key for key in keys if key not in ("of", "the", "in")))


def _prune(node: Trie) -> bool:
    """Removes the branches that lead to no term, and tells whether any is left."""
    for key in [key for key, child in node.items() if key != VALUE and not _prune(child)]:
        del node[key]
    return bool(node)


def _is_true_synonym(synonym: str, record: PageRecord) -> bool:
    """NLM's synonyms include mere cross-references: "Joint" for marijuana, "Vein" for varicose veins."""
    if titles.type_of_page(record.url, "") is SemanticType.MEDICINE:
        return True
    return (
        " - " not in synonym
        and titles.type_of_page("", synonym) is not SemanticType.OTHER
        and (" " in synonym or len(synonym) > 8)
    )


def _precedence(record: PageRecord) -> tuple[bool, bool, int]:
    """Topics name a concept first, then articles and medicines, then genetics."""
    return not record.is_topic, "/genetics/" in record.url, len(record.title)


def _uninverted(name: str) -> str:
    return " ".join(reversed(name.split(", ")))
