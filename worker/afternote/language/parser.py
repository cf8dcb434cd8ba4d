"""A note's text to its findings."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from itertools import repeat

from afternote.language.age import age_and_sex
from afternote.language.bars import has_died, is_psychotherapy
from afternote.language.cues import FARTHEST_BEHIND
from afternote.language.findings import Finding, Modifier, ParsedNote, StatedPatient
from afternote.language.lexicon import Lexicon, unpack
from afternote.language.mentions import Mention, find_mentions
from afternote.language.modifiers import Scope, SentenceReader
from afternote.language.sections import Sentence, sentences
from afternote.language.spelling import respell
from afternote.language.tokens import LINE, REMEMBERED, Token, Tokenizer
from afternote.language.words import BODY
from afternote.links import SemanticType

_LIST_MODIFIERS = frozenset(("denied", "hypothetical", "family", "stopped", "allergy", "possible"))
_PRESCRIBING = frozenset(("so", "treated", "treat", "give", "use", "chosen", "instead"))
_OWN_WORDS = frozenset(("presenting", "started", "ordered", "continued", "changed"))


class Parser:
    def __init__(self, lexicon: Lexicon, real_words: Collection[str] = ()) -> None:
        self.lexicon = lexicon
        self.tokenizer = Tokenizer(
            lexicon.terms, lru_cache(REMEMBERED)(partial(respell, lexicon=lexicon, real_words=real_words))
        )

    def parse(self, text: str) -> ParsedNote:
        return self.parse_all([text])[0]

    def parse_all(self, texts: Sequence[str]) -> list[ParsedNote]:
        """Each step runs on all the notes in turn, which keeps its tables in the processor's cache."""
        tokens = list(map(self.tokenizer.note, texts))
        keys = [[token.key for token in some] for some in tokens]
        return self.modify_all(tokens, keys, list(map(find_mentions, tokens, keys, repeat(self.lexicon))))

    def modify_all(
        self, tokens: list[list[Token]], keys: list[list[str]], mentions: list[list[Mention]]
    ) -> list[ParsedNote]:
        found = list(map(sentences, tokens, keys, map(_inside_terms, mentions)))
        patients = [StatedPatient(*age_and_sex(*one), has_died(*one)) for one in zip(tokens, keys, found, strict=True)]
        findings = list(map(self._findings, keys, found, mentions))
        return list(map(ParsedNote, tokens, keys, found, findings, patients, map(is_psychotherapy, tokens, keys)))

    def _findings(self, keys: list[str], found: list[Sentence], mentions: list[Mention]) -> list[Finding]:
        findings: list[Finding] = []
        waiting = mentions[::-1]
        lead_in: list[Scope] = []  # the cues of a line such as "Call if you have:", which govern the list below it
        bulleted = False
        for sentence in found:
            here = []
            while waiting and waiting[-1].start < sentence.end:
                mention = waiting.pop()
                if mention.start >= sentence.start:
                    here.append(self._finding(mention, sentence, keys))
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

    def _finding(self, mention: Mention, sentence: Sentence, keys: list[str]) -> Finding:
        start, end = mention.start, mention.end
        number, origin, route = unpack(mention.meaning)
        modifiers = {"route": Modifier(start, end, route)} if route else {}
        last = min(end + 4, sentence.end) if keys[end] in ("of", "in", "on") else end
        if not BODY.isdisjoint(keys[start:last]):
            place = next(index for index in range(last - 1, start - 1, -1) if keys[index] in BODY)
            modifiers["location"] = Modifier(place, place + 1)
        return Finding(self.lexicon.concepts[number], start, end, sentence, modifiers, origin, mention.abbreviated)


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
