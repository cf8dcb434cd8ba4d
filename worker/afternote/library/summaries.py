"""The one sentence of a health topic's summary that a handout quotes. The lexicon's compiler calls it."""

import re

LONGEST = 260  # characters

_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\bSt)(?<!\bDr)(?<!\bEE)(?<!\bvs)[.?!][\"”)]?(?= [¿¡\"“]?[A-ZÁÉÍÓÚ\d]|$)")
# Where markup was lost, a heading or a list runs into the sentence beside it.
_RUN_ON = re.compile(r":|[a-z] (?:A|An|The|You|Your|If|It|When|There|Most|Many|Some)\b|\b(\w{4,}) (?=[A-Z])(?i:\1)\b")


def first_sentence(summary: str) -> str:
    """The first statement, after any questions. Nothing if it is too long, or is not one whole sentence."""
    start = 0
    for end in _SENTENCE_END.finditer(summary):
        sentence, start = summary[start : end.end()].strip(), end.end()
        if "?" not in end[0]:
            return "" if len(sentence) > LONGEST or _RUN_ON.search(sentence) else re.sub(r" (?=[,.;)])", "", sentence)
    return ""
