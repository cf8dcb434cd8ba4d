"""What `Parser` returns, for linking and policy to read: a parsed note, its findings and its statements.

A finding is one mention of a concept, with its modifiers. Its start and end count tokens, not characters.
"""

from msgspec import Struct

from afternote.language.lexicon import Concept
from afternote.language.lines import LineKind, Lines
from afternote.language.sections import Sentence
from afternote.language.tokens import Token, render
from afternote.links import SemanticType
from afternote.notes import Sex

# Each of these says that the concept is not this patient's, or not now.
EXCLUDING = frozenset(("denied", "hypothetical", "screened", "family", "allergy", "stopped", "inactive"))
# These leave open whether the patient has it, or will.
OPEN_QUESTION = frozenset(("possible", "conditional"))
PROBLEMS = (SemanticType.CONDITION, SemanticType.SYMPTOM)
LISTED = "listed"  # the value of a modifier that a medicine list's heading or status cell set


class Modifier(Struct, frozen=True, gc=False):
    """The cue that set a modifier, as a span of tokens. The span is empty where the section set it."""

    start: int
    end: int
    value: str = ""


class Finding(Struct, frozen=True, gc=False):
    concept: Concept
    start: int
    end: int
    sentence: Sentence
    modifiers: dict[str, Modifier]
    origin: int
    abbreviated: bool
    line: int = 0  # of the text as sent
    line_kind: LineKind = LineKind.NARRATIVE
    template: bool = False  # template text can rule a concept out, but cannot cause a link

    @property
    def excluded(self) -> bool:
        return not EXCLUDING.isdisjoint(self.modifiers)


class Statement(Struct, frozen=True, gc=False):
    """A wording of `data/statements.toml`, under the name that it has there."""

    name: str
    start: int
    end: int
    sentence: Sentence


class StatedPatient(Struct, frozen=True):
    age: float | None = None
    sex: Sex | None = None
    deceased: bool = False


class ParsedNote(Struct, frozen=True):
    tokens: list[Token]
    keys: list[str]
    sentences: list[Sentence]
    findings: list[Finding]
    patient: StatedPatient
    psychotherapy: bool
    lines: Lines
    statements: list[Statement]

    @property
    def text(self) -> str:
        return self.lines.text

    def states(self, *names: str) -> bool:
        return any(statement.name in names for statement in self.statements)

    def span(self, part: Finding | Modifier | Sentence) -> tuple[int, int]:
        """Its offsets in the text as sent. A modifier that a section set has none, and gets (0, 0)."""
        return self.lines.span(self.tokens, part.start, part.end)

    def token_spans(self) -> list[tuple[int, int]]:
        """The offsets of each token, for marking up a whole note in one pass."""
        return self.lines.spans(self.tokens)

    def template_spans(self) -> list[tuple[int, int]]:
        return self.lines.template_spans()

    def quote(self, span: Finding | Modifier) -> str:
        return render(self.tokens[span.start : span.end])
