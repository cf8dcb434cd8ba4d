"""How each source's messages are read."""

from functools import cached_property
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

DEFAULT_SOURCE = "default"
FHIR_SOURCE = "fhir"
MAX_NESTING = 1000  # of HTML, C-CDA and RTF

Mode = Literal["shadow", "review", "live"]
Code = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
Uri = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:\S+$")]


def _known_codec(name: str) -> str:
    try:
        if b"MSH".decode(name) == "MSH":
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError("not a character set that extends ASCII, such as utf-8, windows-1252 or iso-8859-1")


class Source(BaseModel):
    """One feed: a `[sources.NAME]` table. What it leaves unset comes from `[sources.default]`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    senders: tuple[str, ...] = Field(
        default=(), description="The HL7 senders that are this source, each as `MSH-3|MSH-4` (first components)."
    )
    is_fhir_server: bool = Field(
        default=False,
        description="This source is the server at `fhir_url`, like the source `fhir`: trust its `Patient/123`.",
    )
    base_urls: tuple[Uri, ...] = Field(
        default=(), description="Other base URLs by which the FHIR server names itself, as behind a proxy."
    )
    mode: Mode = Field(
        default="live",
        description="`shadow` writes nothing, `review` holds every link, `live` holds only some.",
    )
    excluded: bool = Field(default=False, description="Ignore this source's notes. Its cancellations still apply.")
    links_per: Literal["visit", "note"] = Field(
        default="visit",
        description="`visit` gives one set a visit, and nothing during a stay. `note` gives each note's links at once.",
    )
    excluded_classes: frozenset[Code] = Field(
        default=frozenset(),
        description="Write nothing for these patient classes: PV1-2 or `Encounter.class` codes, or `inpatient`, "
        "`observation`, `emergency`, `outpatient` or `preadmission`.",
    )
    excluded_units: frozenset[Code] = Field(
        default=frozenset(), description="Write nothing for these units: PV1-3.1, or the Encounter's last location."
    )
    allow_test_messages: bool = Field(
        default=False, description="Take HL7 messages whose MSH-11 is not P (production)."
    )
    signed_statuses: frozenset[Code] = Field(
        default=frozenset({"AU", "LA"}), description="The TXA-17 codes that mean signed."
    )
    final_statuses: frozenset[Code] = Field(
        default=frozenset({"F", "C"}), description="The OBR-25 codes that mean a final report."
    )
    trust_missing_doc_status: bool = Field(
        default=False, description="A DocumentReference with no `docStatus` is signed. If not, its links are held."
    )
    note_types: frozenset[Code] = Field(
        default=frozenset(),
        description="Take only notes with one of these codes in TXA-2, OBR-4, `type`, `code` or `category`. "
        "Empty takes all.",
    )
    ignored_note_types: frozenset[Code] = Field(default=frozenset(), description="Never take notes with these codes.")
    psychotherapy_note_types: frozenset[Code] = Field(
        default=frozenset(), description="Local codes of psychotherapy notes, for which nothing is written."
    )
    identifier_systems: dict[Code, Uri] = Field(
        default={},
        description="The FHIR identifier system of each PID-3 assigning authority, most preferred first; the key "
        '`""` stands for none. Once set, other authorities\' identifiers are never used.',
    )
    identifier_type: Code | None = Field(
        default=None, description="Use only the PID-3 repeats of this type (PID-3.5), such as MR."
    )
    visit_systems: dict[Code, Uri] = Field(
        default={}, description="The FHIR identifier system of each PV1-19 assigning authority."
    )
    character_set: Annotated[str, AfterValidator(_known_codec)] | None = Field(
        default=None,
        description="The character set of messages and attachments that name none. Unset is UTF-8, or else "
        "Windows-1252.",
    )
    time_zone: ZoneInfo | None = Field(
        default=None, description="The zone of times that have no offset, such as America/Chicago. Unset is UTC."
    )


_NOT_INHERITED = {"senders", "is_fhir_server", "base_urls"}


class IntakeSettings(BaseModel):
    sources: dict[str, Source] = Field(
        default={},
        description="Each [source](integration.md#sources)'s settings, by name.",
    )
    max_message_bytes: int = Field(default=32 * 2**20, gt=0, description="Larger messages and attachments are refused.")
    max_documents: int = Field(default=10_000, gt=0, description="A Bundle or batch with more documents is refused.")
    max_text_characters: int = Field(default=1_000_000, gt=0, description="A note with more text is refused.")
    max_pdf_pages: int = Field(default=500, gt=0, description="A PDF with more pages is refused.")

    def source(self, name: str) -> Source:
        """The settings of the source that a `DocumentId` names."""
        return self._sources.get(name.lower()) or self._sources[DEFAULT_SOURCE]

    def is_listed(self, name: str) -> bool:
        """Once a source is named, another's notes are taken only if a `default` table says how."""
        return not self._tables or not self._tables.isdisjoint((DEFAULT_SOURCE, name.lower()))

    def source_name(self, given: str | None, sender: str | None = None) -> str:
        """A message's source: the name it came with, else its HL7 sender's, else the FHIR server's."""
        name = given or sender
        return self._names.get(name.lower(), name.lower()) if name else self._server_name

    @cached_property
    def _sources(self) -> dict[str, Source]:
        tables = {DEFAULT_SOURCE: Source(), FHIR_SOURCE: Source()}
        tables |= {name.lower(): table for name, table in self.sources.items()}
        default = tables[DEFAULT_SOURCE]
        base = Source().model_copy(update=_given(default, but=_NOT_INHERITED))
        merged = {name: base.model_copy(update=_given(table, but=set())) for name, table in tables.items()}
        merged[FHIR_SOURCE] = merged[FHIR_SOURCE].model_copy(update={"is_fhir_server": True})
        return merged | {DEFAULT_SOURCE: base}

    @cached_property
    def _tables(self) -> set[str]:
        names = {name.lower() for name in self.sources}
        return names | {FHIR_SOURCE} if self._server_name in names else names

    @cached_property
    def _names(self) -> dict[str, str]:
        # Names are lower-cased, as the environment gives them, so that moving a setting there changes no identity.
        return {sender.lower(): name.lower() for name, table in self.sources.items() for sender in table.senders}

    @cached_property
    def _server_name(self) -> str:
        named = (name for name, table in self._sources.items() if table.is_fhir_server and name != FHIR_SOURCE)
        return next(named, FHIR_SOURCE)


def _given(table: Source, but: set[str]) -> dict[str, object]:
    return {field: getattr(table, field) for field in table.model_fields_set - but}
