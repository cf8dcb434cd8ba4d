"""The key-concept CRF: its features, and its probabilities from weights that sklearn-crfsuite has fitted.

There are two labels, so a feature needs one weight (key minus other) and forward-backward one ratio a token.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from math import exp
from operator import attrgetter
from sys import intern

from msgspec import Struct

from afternote.language.findings import Finding, ParsedNote
from afternote.language.sections import Sentence
from afternote.language.tokens import REMEMBERED, Token
from afternote.language.words import without_repeats

KEY, OTHER = "key", "other"
MEMORY = 12  # tokens; those further off barely change a probability
_START, _END = attrgetter("start"), attrgetter("end")


class CrfWeights(Struct, frozen=True):
    states: dict[str, float]
    transitions: tuple[float, float, float, float]  # other>other, other>key, key>other, key>key


def word_features(token: Token) -> list[str]:
    text = token.text
    lower = text.lower()
    case = "upper" if text.isupper() else "title" if text[:1].isupper() else "lower"
    return [f"word={token.key}", f"case={case}", f"shape={_shape(text)}", f"prefix={lower[:3]}", f"suffix={lower[-3:]}"]


def _shape(text: str) -> str:
    if text.isalpha() and text.islower():
        return "x"
    return without_repeats(["X" if c.isupper() else "x" if c.isalpha() else "9" if c.isdigit() else c for c in text])


def _term_features(finding: Finding, opens: bool) -> tuple[str, ...]:
    kind = finding.concept.type
    return f"type={kind}", f"type={kind},section={finding.sentence.section.name}", f"opens={opens}"


def by_sentence(note: ParsedNote) -> Iterator[tuple[Sentence, list[Finding]]]:
    findings: dict[int, list[Finding]] = {}
    for finding in note.findings:
        findings.setdefault(finding.sentence.start, []).append(finding)
    return ((sentence, findings.get(sentence.start, [])) for sentence in note.sentences)


def sentence_features(note: ParsedNote, sentence: Sentence, findings: list[Finding]) -> list[list[str]]:
    """What CRFsuite is given. `Tagger` adds up the weights of the same features without building them."""
    keys = note.keys
    features = [
        [*word_features(note.tokens[index]), f"before={keys[index - 1]}", f"after={keys[index + 1]}"]
        for index in range(sentence.start, sentence.end)
    ]
    for finding in findings:
        for index in range(finding.start, min(finding.end, sentence.end)):
            features[index - sentence.start] += _term_features(finding, index == finding.start)
    return features


class _WordOdds(dict[Token, float]):
    def __init__(self, states: dict[str, float]) -> None:
        self._states = states

    def __missing__(self, token: Token) -> float:
        if len(self) >= REMEMBERED:
            self.clear()
        odds = self[token] = exp(sum([self._states.get(feature, 0.0) for feature in word_features(token)]))
        return odds


class Tagger:
    def __init__(self, weights: CrfWeights) -> None:
        self._states = weights.states
        self._transitions = tuple(map(exp, weights.transitions))
        self._words = _WordOdds(weights.states)
        self._before, self._after = (
            {
                intern(name.removeprefix(side)): exp(weight)
                for name, weight in weights.states.items()
                if name.startswith(side)
            }
            for side in ("before=", "after=")
        )
        self._terms: dict[tuple[str, str], tuple[float, float]] = {}

    def probability(self, note: ParsedNote, at: int, start: int, end: int, findings: Sequence[Finding]) -> float:
        """The probability that the token `at` is part of a key concept, in the chain from `start` to `end`."""
        keys, tokens = note.keys, note.tokens
        words, before, after = self._words, self._before.get, self._after.get
        odds = []
        for index in range(start, end):
            odds.append(words[tokens[index]] * before(keys[index - 1], 1.0) * after(keys[index + 1], 1.0))
        for finding in findings:
            opening, later = self._terms.get((finding.concept.type, finding.sentence.section.name)) or self._term(
                finding
            )
            for index in range(finding.start, finding.end):
                if start <= index < end:
                    odds[index - start] *= opening if index == finding.start else later
        stay_out, enter, leave, stay_in = self._transitions
        forward = backward = 1.0
        for own in odds[: at - start]:
            forward = (enter + stay_in * own * forward) / (stay_out + leave * own * forward)
        for own in odds[: at - start : -1]:
            backward = (leave + stay_in * own * backward) / (stay_out + enter * own * backward)
        ratio = forward * odds[at - start] * backward
        return ratio / (1.0 + ratio)

    def score(self, note: ParsedNote, finding: Finding) -> float:
        """The probability that a finding is a key concept, from its tokens and one more on each side."""
        start, end, sentence = finding.start, finding.end, finding.sentence
        return self.probability(note, end - 1, start - (start > sentence.start), end + (end < sentence.end), (finding,))

    def tag(self, note: ParsedNote) -> Iterator[tuple[Token, float]]:
        """Each token of each sentence with its probability, whether or not the lexicon knows it."""
        for sentence, findings in by_sentence(note):
            for at in range(sentence.start, sentence.end):
                start, end = max(at - MEMORY, sentence.start), min(at + MEMORY, sentence.end)
                near = findings[bisect(findings, start, key=_END) : bisect(findings, end, key=_START)]
                yield note.tokens[at], self.probability(note, at, start, end, near)

    def key_words(self, note: ParsedNote) -> list[Token]:
        return [token for token, probability in self.tag(note) if probability > 0.5]

    def _term(self, finding: Finding) -> tuple[float, float]:
        """What a term adds to the odds of its first token, and of each later one."""
        opening, later = (
            exp(sum(self._states.get(name, 0.0) for name in _term_features(finding, opens))) for opens in (True, False)
        )
        self._terms[finding.concept.type, finding.sentence.section.name] = opening, later
        return opening, later
