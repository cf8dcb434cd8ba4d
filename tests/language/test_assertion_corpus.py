import json
from itertools import accumulate

from afternote.language.lexicon import Origin, pack
from afternote.language.mentions import Mention
from afternote.language.parser import Parser
from afternote.linking.model import line_weights


class SpanParser(Parser):
    """Takes the labelled span as a condition, beside the other concepts that the sentence holds."""

    def is_denied(self, row, condition):
        self.row, self.condition = row, condition
        findings = self.parse(row["text"]).findings
        return any(finding.start == self.span.start and "denied" in finding.modifiers for finding in findings)

    def mentions(self, tokens, keys):
        start, end = (sum(map(str.isalnum, self.row["text"][: self.row[edge]])) for edge in ("start", "end"))
        edges = list(accumulate((sum(map(str.isalnum, token.text)) for token in tokens), initial=0))
        inside = [index for index in range(len(tokens)) if max(start, edges[index]) < min(end, edges[index + 1])]
        span = self.span = Mention(inside[0], inside[-1] + 1, self.condition)
        others = [
            other for other in super().mentions(tokens, keys) if other.end <= span.start or other.start >= span.end
        ]
        return sorted([span, *others], key=lambda mention: mention.start)


def test_negation_agrees_with_a_physician(linker, shared):
    parser = SpanParser(linker.lexicon, line_weights(linker.model), frozenset(linker.model.real_words))
    names = [concept.name for concept in linker.lexicon.concepts]
    condition = pack(names.index("pneumonia"), Origin.VOCABULARY)
    rows = map(json.loads, (shared / "data/language/assertion.jsonl").read_text().splitlines())
    pairs = [(row["negation"] == "Negated", parser.is_denied(row, condition)) for row in rows]
    f1 = 2 * pairs.count((True, True)) / sum(map(sum, pairs))
    print(f"negation F1 {f1:.3f} on {len(pairs)} pairs")
    assert f1 >= 0.97
