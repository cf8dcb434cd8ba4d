"""The patient who is being erased, with each name that the ledger or the FHIR server turns out to know them by."""

from collections.abc import Iterator
from functools import cached_property

from afternote.delivery.fhir.other_names import other_names
from afternote.errors import AfternoteError, PermanentError
from afternote.fhir.client import FhirClient
from afternote.notes import Identity
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.ledger import archive
from afternote.store.ledger.documents import Ledger, identifiers, patient_key
from afternote.store.transaction import Transaction


class ErasedPatient:
    def __init__(self, redis: Redis, settings: Settings, name: str, issuer: str | None) -> None:
        self._redis, self._settings = redis, settings
        self._indexed: dict[str, list[tuple[str, str]]] = {}
        self.shared: list[str] = []  # entries that were left
        self.reviews: set[str] = set()
        self.server_fault = ""
        if issuer is None and len(issuers := self._issuers(name)) > 1:
            choices = ", ".join(sorted(map(repr, issuers)))
            raise PermanentError(f"several systems issue that identifier, so say which is meant: {choices}")
        issuer = next(iter(issuers), None) if issuer is None else issuer
        self.names: set[tuple[str, str | None]] = {(name, issuer)}  # an issuer of None stands for any
        self._ask_server(name, issuer or "")

    def is_called(self, patient: Identity | None) -> bool:
        return any((name, issuer) in self.names or (name, None) in self.names for name, issuer in identifiers(patient))

    def look_again(self) -> None:
        """Add the documents that have been stored since the patient's names were first looked up."""
        for index, found in self._indexed.items():
            found += set(Ledger(Transaction(self._redis), self._settings).under(index)).difference(found)

    def each_name(self) -> Iterator[tuple[str, str | None]]:
        """Each of the patient's names once, including those that are added during the iteration."""
        done = set[tuple[str, str | None]]()
        while fresh := self.names - done:
            done |= fresh
            yield from fresh

    def indexed(self, name: str) -> list[tuple[str, str]]:
        """The keys of the documents of patients so called, each with who issued the name."""
        return self.under(patient_key(name))

    def under(self, index: str) -> list[tuple[str, str]]:
        """The same, by the name's `patient_key`."""
        if index not in self._indexed:  # the index first, since a record may be moving from there to the archive
            recent = Ledger(Transaction(self._redis), self._settings).under(index)
            self._indexed[index] = [*recent, *archive.of_patient(self._redis, index)]
        return self._indexed[index]

    def _issuers(self, name: str) -> set[str]:
        return {issuer for _, issuer in self.indexed(name)}

    def _ask_server(self, name: str, issuer: str) -> None:
        """Add the server's names for the patient. A cancelled note, or one with no links, never looked them up."""
        if not self._settings.fhir_url:
            return
        try:
            found = other_names(self._server, name, issuer if ":" in issuer else "")
        except AfternoteError as error:
            self.server_fault = str(error)
            return
        self.names |= found
        for number, system in found:  # HL7 may have sent the number under an authority that names no system
            issuers = self._issuers(number) if system else set()
            if len(issuers) == 1 and ":" not in (only := issuers.pop()):
                self.names.add((number, only))

    @cached_property
    def _server(self) -> FhirClient:
        return FhirClient(self._settings)
