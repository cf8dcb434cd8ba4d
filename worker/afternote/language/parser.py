"""Turns notes' text into findings, for `Linker` and the trainer: lines, tokens, mentions, sentences, then modifiers."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import lru_cache, partial

from msgspec.structs import replace

from afternote.language.age import age_and_sex
from afternote.language.boxes import mark_boxes
from afternote.language.codes import mark_codes
from afternote.language.cues import FARTHEST_BEHIND
from afternote.language.exclusions import has_died, is_psychotherapy
from afternote.language.findings import Finding, Modifier, ParsedNote, StatedPatient
from afternote.language.general_text import mark_general_text
from afternote.language.lexicon import Lexicon, unpack
from afternote.language.line_kinds import LineTagger, LineWeights
from afternote.language.lines import Block, Lines
from afternote.language.medicine_lists import mark_lists
from afternote.language.mentions import Mention, find_mentions
from afternote.language.modifiers import Scope, SentenceReader
from afternote.language.people import mark_other_people
from afternote.language.rows import mark_rows
from afternote.language.sections import Sentence, sentences
from afternote.language.skipping import Skipper
from afternote.language.spelling import respell
from afternote.language.statements import find_statements
from afternote.language.templates import Counts, TaggedNote, TemplateFinder
from afternote.language.tokens import LINE, REMEMBERED, Token, Tokenizer
from afternote.language.vaccines import mark_vaccines
from afternote.language.words import BODY
from afternote.links import SemanticType

_LIST_MODIFIERS = frozenset(("denied", "hypothetical", "family", "stopped", "allergy", "possible"))
_PRESCRIBING = frozenset(("so", "treated", "treat", "give", "use", "chosen", "instead"))
_OWN_WORDS = frozenset(("presenting", "started", "ordered", "continued", "changed"))


class Parser:
    def __init__(self, lexicon: Lexicon, line_weights: LineWeights, real_words: Collection[str] = ()) -> None:
        self.lexicon = lexicon
        self.tokenizer = Tokenizer(
            lexicon.terms, lru_cache(REMEMBERED)(partial(respell, lexicon=lexicon, real_words=real_words))
        )
        self._skipper = Skipper(lambda lines: self._read([TaggedNote.of_template(lines)])[0])
        self._templates = TemplateFinder(LineTagger(line_weights, lexicon), self._skipper)

    def parse(self, text: str) -> ParsedNote:
        return self.parse_all([text])[0]

    def parse_all(self, texts: Sequence[str], counts: Counts | None = None) -> list[ParsedNote]:
        """`counts` gives the frequency of each line at the site."""
        tagged = self._templates.tag(texts, counts) if texts else []
        notes = self._read(tagged)
        for place, (note, lines) in enumerate(zip(notes, tagged, strict=True)):
            if len(note.lines.read) < len(lines.folded) and self._skipper.missed_a_denial(note, lines.folded):
                [notes[place]] = self._read([lines.whole()])
        return notes

    def _read(self, notes: list[TaggedNote]) -> list[ParsedNote]:
        """Each step runs on all the notes in turn, which keeps its tables in the processor's cache."""
        tokenised = [self.tokenizer.lines(note.lines.texts, note.lines.read) for note in notes]
        tokens = [some for some, _ in tokenised]
        lines = [replace(note.lines, starts=starts) for note, (_, starts) in zip(notes, tokenised, strict=True)]
        keys = [[token.key for token in some] for some in tokens]
        mentions = list(map(self.mentions, tokens, keys))
        found = list(map(sentences, tokens, keys, map(_inside_terms, mentions), map(_block_starts, notes, lines)))
        ages, deaths = map(age_and_sex, tokens, keys, found, lines), map(has_died, tokens, keys, found)
        patients = [StatedPatient(*age, died) for age, died in zip(ages, deaths, strict=True)]
        findings = list(map(self._findings, keys, found, mentions, lines))
        statements = list(map(find_statements, tokens, keys, found, lines))
        psychotherapy = map(is_psychotherapy, tokens, keys)
        parsed = list(map(ParsedNote, tokens, keys, found, findings, patients, psychotherapy, lines, statements))
        for note in parsed:
            text = note.lines.text_read
            mark_lists(note.keys, note.findings, note.statements)
            mark_rows(note)
            mark_boxes(text, note)
            mark_vaccines(note)
            mark_codes(text, note.keys, note.findings)
            mark_other_people(note)
            mark_general_text(note)
        return parsed

    def mentions(self, tokens: list[Token], keys: list[str]) -> list[Mention]:
        return find_mentions(tokens, keys, self.lexicon)

    def _findings(self, keys: list[str], found: list[Sentence], mentions: list[Mention], lines: Lines) -> list[Finding]:
        findings: list[Finding] = []
        waiting = mentions[::-1]
        lead_in: list[Scope] = []  # the cues of a line such as "Call if you have:", which govern the list below it
        bulleted = False
        for sentence in found:
            here = []
            while waiting and waiting[-1].start < sentence.end:
                mention = waiting.pop()
                if mention.start >= sentence.start:
                    here.append(self._finding(mention, sentence, keys, lines))
            if lead_in and not _is_listed(keys, sentence, bulleted):
                lead_in = []
            bulleted = sentence.item
            opens_list = keys[sentence.end - 1] == ":"
            if here or opens_list:
                until = sentence.end if opens_list else min(sentence.end, here[-1].end + FARTHEST_BEHIND + 1)
                scopes = SentenceReader(keys, sentence.start, sentence.end, here).read(until)
                if lead_in or sentence.section.implies:
                    _inherit(here, lead_in, keys)
                if opens_list:
                    lead_in = [scope for scope in scopes if scope.cue.sets in _LIST_MODIFIERS]
                findings += here
        return findings

    def _finding(self, mention: Mention, sentence: Sentence, keys: list[str], lines: Lines) -> Finding:
        start, end = mention.start, mention.end
        number, origin, route = unpack(mention.meaning)
        modifiers = {"route": Modifier(start, end, route)} if route else {}
        last = min(end + 4, sentence.end) if keys[end] in ("of", "in", "on") else end
        if not BODY.isdisjoint(keys[start:last]):
            place = next(index for index in range(last - 1, start - 1, -1) if keys[index] in BODY)
            modifiers["location"] = Modifier(place, place + 1)
        concept, line = self.lexicon.concepts[number], lines.line_of(start)
        kind, template = lines.kinds[line], lines.template[line]
        return Finding(concept, start, end, sentence, modifiers, origin, mention.abbreviated, line, kind, template)


def _block_starts(note: TaggedNote, lines: Lines) -> dict[int, Block]:
    """Each block, by the first token that is read at or after its first line."""
    places = ((bisect_left(lines.read, number), block) for number, block in note.blocks)
    return {lines.starts[place]: block for place, block in places if place < len(lines.starts)}


def _inside_terms(mentions: list[Mention]) -> set[int]:
    return {index for one in mentions if one.end - one.start > 2 for index in range(one.start + 1, one.end - 1)}


def _is_listed(keys: list[str], sentence: Sentence, bulleted: bool) -> bool:
    if sentence.first:
        return False
    if sentence.item or not sentence.opens_line:
        return True
    after_blank = keys[sentence.start - 2] == LINE
    return not bulleted and not after_blank and sentence.end - sentence.start < 7


def _inherit(findings: list[Finding], lead_in: list[Scope], keys: list[str]) -> None:
    """Gives a sentence's findings the modifiers of their list and their section."""
    for finding in findings:
        for scope in lead_in:
            if finding.concept.type in scope.cue.types:
                finding.modifiers.setdefault(scope.cue.sets, scope.modifier)
        if _section_applies(finding, findings, keys):
            finding.modifiers.setdefault(finding.sentence.section.implies, Modifier(0, 0))


def _section_applies(finding: Finding, neighbours: list[Finding], keys: list[str]) -> bool:
    sentence = finding.sentence
    implies = sentence.section.implies
    if not implies or (implies == "stopped" and finding.concept.type is not SemanticType.MEDICINE):
        return False
    if (
        implies == "allergy"
        and not sentence.first
        and any(key in _PRESCRIBING for key in keys[sentence.start : finding.start])
    ):
        return False
    if implies == "allergy" and (not _OWN_WORDS.isdisjoint(finding.modifiers) or keys[finding.end] == "daily"):
        return False  # "Allergies: start cetirizine" is a problem and its plan
    if implies == "inactive":
        return sentence.first or _OWN_WORDS.isdisjoint(finding.modifiers)
    if implies == "screened":
        return finding.concept.type is SemanticType.CONDITION
    if implies == "allergy" and any(key.startswith("tolerat") for key in keys[sentence.start : finding.start]):
        return False
    if sentence.opens_line or implies == "history" or keys[sentence.start - 1] == ";":
        return sentence.first or _OWN_WORDS.isdisjoint(finding.modifiers)
    # A later sentence on the heading's line may have moved on without a heading of its own.
    if any(not _OWN_WORDS.isdisjoint(other.modifiers) for other in neighbours):
        return False
    if implies == "allergy":
        return finding.concept.type is SemanticType.MEDICINE
    return implies in ("family", "possible", "hypothetical") and keys[sentence.start] not in ("patient", "pt", "today")
