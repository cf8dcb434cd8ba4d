"""The fitted model's file: `afternote train` writes it, and `Linker` loads it.

It is gzipped JSON, so loading one runs no code. The field names are stored, and so cannot change.
"""

import gzip
import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from afternote.errors import PermanentError
from afternote.language.crf import CrfWeights
from afternote.language.line_kinds import NO_WEIGHTS, LineWeights
from afternote.linking.features.context_words import WordWeights
from afternote.salience.frequencies import Snapshot

FORMAT = 1
FILE_NAME = "model.json.gz"
SHIPPED = Path(__file__).parent / "data" / FILE_NAME


class Vectors(Struct, frozen=True):
    """Concepts that occur together lie close. Each has a row of signed bytes, of length 127."""

    concepts: list[str]
    values: bytes


class Evidence(Struct, frozen=True):
    """The parts whose scores are the ranker's features."""

    crf: CrfWeights
    wording: WordWeights
    priors: dict[str, tuple[float, float, float, float]]  # by concept: relevant, central, misleading, log count
    frequencies: Snapshot
    vectors: Vectors


class Network(Struct, frozen=True):
    """One hidden layer of rectified units, and three outputs: the log-odds of relevant, central and misleading."""

    hidden: dict[str, list[float]]  # by feature
    hidden_bias: list[float]
    output: list[list[float]]
    output_bias: list[float]


class Model(Struct, frozen=True):
    format: int
    evidence: Evidence
    networks: tuple[Network, Network]
    real_words: list[str]  # those that look like a misspelt term
    trained_on: str
    lines: LineWeights | None = None  # a model without them takes the shipped model's


class _Header(Struct):
    format: int


def load_model(file: Path) -> tuple[Model, str]:
    """The model, and its version."""
    try:
        data = gzip.decompress(file.read_bytes())
        if (found := msgspec.json.decode(data, type=_Header).format) != FORMAT:
            raise PermanentError(f"{file} has format {found}, not {FORMAT}: run `afternote train` again")
        return msgspec.json.decode(data, type=Model), hashlib.sha256(data).hexdigest()[:12]
    except (OSError, EOFError, msgspec.DecodeError) as error:
        raise PermanentError(f"cannot read the model {file}: {error}") from None


def line_weights(model: Model | None = None) -> LineWeights:
    return (model and model.lines) or load_model(SHIPPED)[0].lines or NO_WEIGHTS


def save_model(model: Model, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_bytes(gzip.compress(msgspec.json.encode(model, order="deterministic"), mtime=0))
    partial.replace(file)
