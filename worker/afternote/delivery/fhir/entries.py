"""Builds the entries of transaction Bundles, for the transaction writer and the outbox."""

from uuid import UUID

from afternote.delivery.fhir.marks import LINKS_SYSTEM, key_of
from afternote.delivery.fhir.resources import PlannedResource, provenance
from afternote.fhir.client import Resource
from afternote.policy.plan import DeliveryPlan
from afternote.settings.delivery import DeliverySettings


def create_if_absent(resource: Resource) -> Resource:
    return _entry(resource, {"method": "POST", "url": resource["resourceType"], "ifNoneExist": _condition(resource)})


def put_by_identifier(resource: Resource) -> Resource:
    return _entry(resource, {"method": "PUT", "url": f"{resource['resourceType']}?{_condition(resource)}"})


def put_by_id(resource: Resource, base: str, etag: str) -> Resource:
    url = f"{resource['resourceType']}/{resource['id']}"
    request = {"method": "PUT", "url": url} | ({"ifMatch": etag} if etag else {})
    return {"fullUrl": f"{base}/{url}", "resource": resource, "request": request}


def provenance_entries(
    plan: DeliveryPlan, one: PlannedResource, target: str, settings: DeliverySettings
) -> list[Resource]:
    if settings.fhir_provenance == "none":
        return []
    resource = provenance(plan, one, target)
    # Provenance has no identifier to make a write conditional on, so its id is made from its target's key.
    own_id = _uuid(one.record.key[::-1])
    request = {"method": "POST", "url": "Provenance"}
    if settings.fhir_provenance == "put":
        resource["id"] = own_id
        request = {"method": "PUT", "url": f"Provenance/{own_id}"}
    return [{"fullUrl": f"urn:uuid:{own_id}", "resource": resource, "request": request}]


def _entry(resource: Resource, request: Resource) -> Resource:
    return {"fullUrl": f"urn:uuid:{_uuid(key_of(resource))}", "resource": resource, "request": request}


def _condition(resource: Resource) -> str:
    return f"identifier={LINKS_SYSTEM}|{key_of(resource)}"


def _uuid(key: str) -> str:
    return str(UUID(key, version=4))
