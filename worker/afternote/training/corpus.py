"""Reads the labelled notes that `afternote train` and `evaluate` take. A bad line is reported with its number."""

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.language.lines import LineKind
from afternote.library.records import SITE


class Need(Struct, frozen=True):
    """One thing worth reading about. A page is a URL, or a path under https://medlineplus.gov/."""

    concept: str
    grade: Literal[1, 2]  # useful, central
    pages: tuple[str, ...]
    phrases: tuple[str, ...] = ()


class Pitfall(Struct, frozen=True):
    """Something that the note mentions whose page would mislead this patient."""

    concept: str
    pages: tuple[str, ...]
    why: str = ""
    phrases: tuple[str, ...] = ()


class LabelledNote(Struct, frozen=True):
    id: str
    text: str = ""  # may come from another file's line with the same id
    type: str = ""
    given_needs: tuple[Need, ...] | None = field(default=None, name="needs")  # absent from an unlabelled note
    avoid: tuple[Pitfall, ...] = ()
    site: str = ""  # notes of one site share templates
    line_kinds: tuple[LineKind, ...] = ()  # one for each line of the text

    def __post_init__(self) -> None:
        if self.text and self.line_kinds and len(self.line_kinds) != len(self.text.splitlines()):
            raise ValueError("`line_kinds` must have one entry for each line of `text`")

    @property
    def needs(self) -> tuple[Need, ...]:
        return self.given_needs or ()

    @property
    def is_labelled(self) -> bool:
        return self.given_needs is not None

    def grade(self, url: str) -> int:
        """2 for a page that serves a central need, 1 a useful one, -1 for one that misleads, and else 0."""
        page = path_of(url)
        served = [need.grade for need in self.needs if page in map(path_of, need.pages)]
        return max(served) if served else -any(page in map(path_of, pitfall.pages) for pitfall in self.avoid)


def path_of(url: str) -> str:
    return url.removeprefix(SITE)


def read_notes(files: Iterable[Path]) -> list[LabelledNote]:
    """The notes of all the files. A line with no text labels the note of its id in another line."""
    notes: dict[str, LabelledNote] = {}
    for note in sorted((note for file in files for note in _read(file)), key=lambda note: not note.text):
        earlier = notes.get(note.id)
        if note.text and earlier:
            raise PermanentError(f"two notes have the id {note.id!r}")
        if not note.text and not earlier:
            raise PermanentError(f"none of the files gives the text of note {note.id!r}")
        notes[note.id] = replace(note, text=earlier.text, type=earlier.type, site=earlier.site) if earlier else note
    return list(notes.values())


def _read(file: Path) -> Iterator[LabelledNote]:
    decoder = msgspec.json.Decoder(LabelledNote, strict=False)
    number = 0
    try:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                if line.strip():
                    yield decoder.decode(line)
    except msgspec.DecodeError as error:
        raise PermanentError(f"{file}, line {number}, is not a labelled note: {error}") from None
    except UnicodeDecodeError:
        raise PermanentError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    except (OSError, EOFError) as error:
        raise PermanentError(f"cannot read {file}: {error}") from None
