"""Merges the vocabulary, the pages' titles and MeSH into one lexicon. A term keeps the first meaning that it gets."""

import hashlib
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afternote.language import spelling, titles, words
from afternote.language.lexicon import Concept, Lexicon, Listing, Origin, Reading, pack, unpack
from afternote.language.tokens import STOP, WEAK_STOP, Tokenizer
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.library import vocabulary
from afternote.library.records import SITE, Descriptor, PageRecord
from afternote.library.store import Library
from afternote.library.summaries import first_sentence
from afternote.library.vocabulary import Choice
from afternote.links import SemanticType

LONGEST_TERM = 7  # words; no note spells out a longer synonym
SHALLOWEST_FALLBACK = 2  # dots in a tree number; above that lie headings such as "Heart Diseases"


def load_lexicon(library: Library) -> Lexicon:
    """The library's lexicon, compiled on first use and kept in its folder."""
    file = library.folder / f"lexicon-{_recipe()}.msgpack"
    if not file.exists():
        lexicon = compile_lexicon(library.entries(), library.descriptors())
        with tempfile.NamedTemporaryFile(dir=library.folder, delete=False) as partial:
            partial.write(msgspec.msgpack.encode(lexicon))
        Path(partial.name).chmod(0o644)
        Path(partial.name).replace(file)
    return msgspec.msgpack.decode(file.read_bytes(), type=Lexicon)


@cache
def _recipe() -> str:
    here = Path(__file__).parent
    sources = [here / f"{name}.py" for name in ("compiler", "lexicon", "spelling", "titles", "tokens", "words")]
    sources += [words.DATA / "words.txt", words.DATA / "titles.toml"]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def compile_lexicon(entries: Sequence[PageRecord], descriptors: Sequence[Descriptor]) -> Lexicon:
    compiler = _Compiler()
    compiler.add_vocabulary()
    spellings = defaultdict(list)
    for word in sorted(compiler.words):
        spellings[spelling.ends(word)].append(word)
    compiler.add_pages(entries)
    compiler.add_mesh(descriptors, entries)
    compiler.drop_untyped()
    pages = {entry.url: _listing(entry) for entry in entries}
    return Lexicon(
        compiler.concepts, compiler.terms, compiler.abbreviations, pages, frozenset(compiler.words), spellings
    )


def _listing(entry: PageRecord) -> Listing:
    summary = first_sentence(entry.summary) if _is_topic(entry) else ""
    return Listing(entry.title, entry.spanish, summary, entry.spanish_summary)


def is_abbreviation(term: str) -> bool:
    return term.isalnum() and len(term) <= 7 and sum(map(str.isupper, term)) >= 2


class _Compiler:
    def __init__(self) -> None:
        self.concepts: list[Concept] = []
        self.terms: Trie = {}
        self.abbreviations: dict[str, list[Reading]] = {}
        self.words: set[str] = set()
        self._bags: dict[tuple[str, ...], int] = {}  # the vocabulary's terms, whatever their word order
        self._found_terms: list[Trie] = []
        self.keys = Tokenizer().phrase

    def add_vocabulary(self) -> None:
        definitions = vocabulary.definitions()
        number = {definition.name.lower(): index for index, definition in enumerate(definitions)}
        for sense in vocabulary.senses():
            known = sense.concept != vocabulary.NO_CONCEPT
            meaning = pack(number[sense.concept.lower()], Origin.VOCABULARY) if known else None
            context = frozenset(key for word in sense.context for key in self.keys(word))
            self._add_reading(Reading(sense.abbreviation, meaning, context, sense.default))
        ambiguous = {reading.form for readings in self.abbreviations.values() for reading in readings}
        turnable = []
        for index, definition in enumerate(definitions):
            broader: list[str] = []
            while name := definitions[number[broader[-1].lower()] if broader else index].broader:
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

    def add_pages(self, entries: Sequence[PageRecord]) -> None:
        ordered = sorted(entries, key=_precedence)
        owners = [self._add_title(entry) for entry in ordered]
        for entry, owner in sorted(zip(ordered, owners, strict=True), key=lambda pair: _is_topic(pair[0])):
            for synonym in entry.synonyms:
                if not entry.url.startswith(SITE):
                    self._prefer(self._find(synonym), entry)
                if owner is not None and _is_true_synonym(synonym, entry):
                    self._add_found(synonym, pack(owner, Origin.SYNONYM))

    def add_mesh(self, descriptors: Sequence[Descriptor], entries: Sequence[PageRecord]) -> None:
        by_id = {descriptor.id: descriptor for descriptor in descriptors}
        topics = {entry.mesh[0]: entry.url for entry in entries if len(entry.mesh) == 1}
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
        """Forgets the titles that name no illness or treatment, such as "Anterior" or "Health Facilities"."""
        for node in self._found_terms:
            concept = self.concepts[unpack(node[VALUE])[0]]
            if concept.type is SemanticType.OTHER and all(choice.url.startswith(SITE) for choice in concept.pages):
                del node[VALUE]
        _prune(self.terms)

    def _add_title(self, entry: PageRecord) -> int | None:
        semantic_type = titles.type_of_page(entry.url, entry.title)
        name, tag = entry.title, titles.patient_of(entry.title)
        if semantic_type is SemanticType.MEDICINE:
            name, tag = titles.split_route(name)
        elif "Symptoms" in entry.groups:
            semantic_type = SemanticType.SYMPTOM
        owner = self._find(name)
        if owner is not None:
            self._add_found(name, pack(owner, Origin.TITLE))
        if not entry.url.startswith(SITE) and owner is not None:
            self._prefer(owner, entry)
        elif owner is None and (" - " not in name or not entry.url.startswith(SITE)):
            owner = self._new(Concept(_plain_name(name), semantic_type, (Choice(entry.url, tag),)))
            self._add_found(name, pack(owner, Origin.TITLE))
        elif owner is not None and tag and semantic_type is SemanticType.MEDICINE:
            concept = self.concepts[owner]
            if all(tag != choice.tag and entry.url != choice.url for choice in concept.pages):
                self.concepts[owner] = replace(concept, pages=(*concept.pages, Choice(entry.url, tag)))
        return owner

    def _prefer(self, owner: int | None, entry: PageRecord) -> None:
        """A hospital's own handout comes before MedlinePlus's pages for the concept that it names."""
        if owner is not None:
            concept = self.concepts[owner]
            choice = Choice(entry.url, titles.patient_of(entry.title))
            self.concepts[owner] = replace(concept, pages=(choice, *concept.pages))

    def _add_descriptor(self, descriptor: Descriptor, trees: tuple[str, ...], topic: str | None) -> int | None:
        semantic_type = titles.type_of_trees(descriptor.trees)
        if semantic_type is SemanticType.OTHER:
            return None
        names = [_uninverted(name) for name in (descriptor.name, *descriptor.terms)]
        known = list(dict.fromkeys(owner for owner in map(self._find, names) if owner is not None))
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
            known = [self._new(Concept(_plain_name(names[0]), semantic_type, pages, trees=trees, searched=not topic))]
        for name in names:
            self._add_found(name, pack(known[0], Origin.MESH))
        return known[0]

    def _add_related(self, term: str, owner: int, concept: Concept) -> None:
        """A medicine's related terms are its brands and salts; a disease's are narrower diseases."""
        name = _uninverted(term)
        if concept.type is SemanticType.MEDICINE:
            self._add_found(name, pack(owner, Origin.MESH))
        elif concept.type is SemanticType.CONDITION and self._is_usable(name) and self._find(name) is None:
            pages = concept.pages or concept.fallback
            narrower = Concept(_plain_name(name), concept.type, (), (concept.name,), concept.trees, pages, True)
            self._add_found(name, pack(self._new(narrower), Origin.MESH))

    def _broader_pages(self, descriptor: Descriptor, by_tree: dict[str, int]) -> tuple[Choice, ...]:
        for levels in (1, 2):
            for tree in descriptor.trees:
                above = tree.rsplit(".", levels)[0]
                exact_enough = above.count(".") >= SHALLOWEST_FALLBACK and above in by_tree
                if exact_enough and (pages := self.concepts[by_tree[above]].pages):
                    return pages
        return ()

    def _new(self, concept: Concept) -> int:
        self.concepts.append(concept)
        return len(self.concepts) - 1

    def _find(self, term: str) -> int | None:
        keys = self.keys(term)
        end, meaning = longest(self.terms, keys, 0)
        if end == len(keys) and meaning is not None:
            return unpack(meaning)[0]
        if _bag(keys) in self._bags:
            return self._bags[_bag(keys)]
        readings = self.abbreviations.get(keys[0], []) if len(keys) == 1 and len(term) > 3 else []
        if len(readings) == 1 and readings[0].meaning is not None:
            return unpack(readings[0].meaning)[0]
        return None

    def _is_usable(self, term: str) -> bool:
        """NLM's abbreviations are mostly of rare diseases, and in a note they mean something else."""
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


def _is_true_synonym(synonym: str, entry: PageRecord) -> bool:
    """NLM's synonyms include mere signposts: "Joint" for marijuana, "Vein" for varicose veins."""
    if not entry.url.startswith(SITE) or titles.type_of_page(entry.url, "") is SemanticType.MEDICINE:
        return True
    return (
        " - " not in synonym
        and titles.type_of_page("", synonym) is not SemanticType.OTHER
        and (" " in synonym or len(synonym) > 8)
    )


def _is_topic(entry: PageRecord) -> bool:
    return "/" not in entry.url.removeprefix(SITE)


def _precedence(entry: PageRecord) -> tuple[bool, bool, bool, int]:
    """Topics name a concept first, then articles and medicines, then genetics; a hospital's pages join them last."""
    return not entry.url.startswith(SITE), not _is_topic(entry), "/genetics/" in entry.url, len(entry.title)


def _uninverted(name: str) -> str:
    return " ".join(reversed(name.split(", ")))


def _plain_name(title: str) -> str:
    return " ".join(word.lower() if word.istitle() and len(word) > 1 else word for word in title.split())
