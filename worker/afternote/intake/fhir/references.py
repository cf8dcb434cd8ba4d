"""What a FHIR reference or URL points at, and whether it is on the server that we write to."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from msgspec import Struct

from afternote.fhir.elements import Identified, Identifier, Json, Reference, typed
from afternote.notes import Identity
from afternote.settings.intake import Source

Fetch = Callable[[str], tuple[bytes, str]]  # a URL under the configured server, to its body and content type

# Ids may pass FHIR's 64 characters, as Epic's do, but are never only dots, which would climb the path.
_ID = r"(?!\.+(?:/|$))[A-Za-z0-9._-]{1,256}"
_LITERAL = re.compile(rf"(?:(https?://[^?#\s]{{1,1000}})/)?([A-Z][A-Za-z]+)/({_ID})(/_history/{_ID})?")
_SIGNED = re.compile(rf"https?://[^?#\s]{{1,1000}}/(?:binary|storage)/({_ID})/{_ID}\?\S*Signature=\S+")
_CONDITIONAL = re.compile(r"([A-Z][A-Za-z]+)\?identifier=([^|&,]*)\|([^|&,]+)")


class Target(Struct, frozen=True):
    """A literal reference, taken apart."""

    base: str
    type: str
    id: str
    history: str


def target_of(reference: str) -> Target | None:
    match = _LITERAL.fullmatch(reference)
    return Target(match[1] or "", match[2], match[3], match[4] or "") if match else None


def stored_binary(url: str) -> Target | None:
    """The Binary behind a signed URL on Medplum's storage host. It is read from the server, as the URL soon expires."""
    match = _SIGNED.fullmatch(url)
    return Target("", "Binary", match[1], "") if match else None


class Search(Struct, frozen=True):
    """A conditional reference, taken apart."""

    type: str
    identifier: Identifier


def search_of(reference: str) -> Search | None:
    match = _CONDITIONAL.fullmatch(unquote(reference))
    return Search(match[1], Identifier(match[2], match[3])) if match else None


class ReferenceScope(Struct, frozen=True):
    """The source, server and Bundle against which a resource's references are resolved."""

    source_name: str
    source: Source
    server: str  # the configured base URL, if any
    fetch: Fetch | None
    bundled: Mapping[str, Json]  # by fullUrl, and by "Type/id"
    base: str = ""  # of the entry's fullUrl
    fault: str = ""  # why no text in the message can be trusted
    unconfirmed: bool = False  # it came with no source, so it is only presumed to be from our server

    def foreign_base(self, target: Target) -> str:
        """The base URL of the target's server, where that is known not to be ours."""
        base = target.base or self.base
        return base if self.server and self.source.is_fhir_server and base and not self._is_ours(base) else ""

    def is_trusted(self, target: Target) -> bool:
        base = target.base or self.base
        return self.source.is_fhir_server and (not base or self._is_ours(base))

    def _is_ours(self, base: str) -> bool:
        return base == self.server or any(base == other.rstrip("/") for other in self.source.base_urls)

    def url_on_server(self, target: Target) -> str | None:
        """Built from the configured base and never taken as sent, so nothing else can be fetched."""
        if self.server and (self.is_trusted(target) or target.base == self.server):
            return f"{self.server}/{target.type}/{target.id}{target.history}"
        return None

    def resolve(self, reference: str, contained: tuple[Json, ...] = ()) -> Json | None:
        if reference.startswith("#"):
            return next((resource for resource in contained if resource.get("id") == reference[1:]), None)
        if not self.bundled:
            return None
        if self.base and "://" not in reference:
            # A URN is a fullUrl as it stands, while a bare "Type/id" could be another server's.
            as_urn = self.bundled.get(reference) if ":" in reference else None
            return self.bundled.get(f"{self.base}/{reference}") or as_urn
        return self.bundled.get(reference)


def identity_of(
    reference: Reference, kind: str, scope: ReferenceScope, resource: Json | None = None
) -> Identity | None:
    """None unless the reference names a resource of this kind. `resource` is the one sent along with it."""
    target = target_of(reference.reference)
    conditional = None if target else search_of(reference.reference)
    kinds = (target and target.type, conditional and conditional.type, resource and resource.get("resourceType"))
    if any(named and named != kind for named in (*kinds, reference.type.rpartition("/")[2])):
        return None
    identifier = conditional.identifier if conditional else reference.identifier
    if resource and not identifier.value:
        identifier = best_identifier(typed(resource, Identified).identifier, scope.source)
    if not target and not identifier.value:
        return None
    return Identity(
        reference=reference.reference if target else None,
        server_id=target.id if target and scope.is_trusted(target) else None,
        value=identifier.value or None,
        system=identifier.system or None,
    )


def best_identifier(identifiers: tuple[Identifier, ...], source: Source) -> Identifier:
    usable = [each for each in identifiers if each.value and each.use != "old"]
    if systems := list(source.identifier_systems.values()):
        return next((each for system in systems for each in usable if each.system == system), Identifier())
    return min(usable, key=_rank, default=Identifier())


def _rank(identifier: Identifier) -> tuple[bool, bool, bool]:
    types = {coding.code for coding in identifier.type.coding}
    return not identifier.system, "MR" not in types, bool(types)
