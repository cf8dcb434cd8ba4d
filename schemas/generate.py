"""Write this folder's JSON files from the code: `python -m schemas.generate`."""

import json
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import msgspec

from afternote.cli.link_output import LinkOutput
from afternote.delivery.fhir import outbox
from afternote.delivery.journal import DeliveryState
from afternote.library.records import SITE
from afternote.library.sources.lists import PageRow
from afternote.links import Analysis, Link, Page, SemanticType, Versions
from afternote.notes import Demographics, DocumentId, Identity, NoteEvent, Outcome
from afternote.policy.plan import DeliveryPlan, Subject, plan_delivery, withdrawal
from afternote.settings import Settings
from afternote.training.corpus import LabelledNote
from schemas.profiles import profiles

FOLDER = Path(__file__).parent
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}

_DOCUMENT = DocumentId("ehr", "12345")
_SIGNED = datetime(2026, 3, 1, 12, tzinfo=UTC)


def files() -> dict[str, Any]:
    structs = {"link-output": LinkOutput, "library-page": PageRow, "labelled-note": LabelledNote}
    return {
        "settings.schema.json": DIALECT | Settings.model_json_schema(),
        **{f"{name}.schema.json": DIALECT | msgspec.json.schema(struct) for name, struct in structs.items()},
        **{f"profiles/{profile['id']}.json": profile for profile in profiles()},
        **{f"examples/{name}.json": bundle for name, bundle in _examples().items()},
    }


def _examples() -> dict[str, Any]:
    requests = Settings.model_construct(fhir_drafts=True)
    handouts = Settings.model_construct(fhir_resource="DocumentReference")
    links, written = _bundle(_wanted(requests), DeliveryState(), requests)
    return {
        "links": links,
        "withdrawal": _bundle(withdrawal(_DOCUMENT, "cancelled"), written, requests)[0],
        "handout": _bundle(_wanted(handouts), DeliveryState(), handouts)[0],
    }


def _wanted(settings: Settings) -> DeliveryPlan:
    note = NoteEvent(outcome=Outcome.PROCESSED, document=_DOCUMENT, signed=True, written=_SIGNED)
    links = (_link("Heart Failure", "heartfailure.html"), _link("Depression", "depression.html"))
    analysis = Analysis(links=links, attributes=(), versions=Versions("1.0.0", "a1b2c3", "full-d4e5f6", "20260301"))
    subject = Subject(
        patient=Identity(reference="Patient/example"),
        encounter=Identity(reference="Encounter/example"),
        demographics=Demographics(birth_date=date(1950, 1, 1)),
        about=Identity(reference="DocumentReference/12345"),
    )
    return plan_delivery(note, analysis, subject, (), settings)


def _link(title: str, path: str) -> Link:
    kind = SemanticType.CONDITION
    return Link(page=Page(SITE + path, title), concept=title, semantic_type=kind, mention=title, why="", score=1)


def _bundle(wanted: DeliveryPlan, written: DeliveryState, settings: Settings) -> tuple[Any, DeliveryState]:
    result = outbox.Outbox(settings).write(wanted, written, lambda _: None)
    [body] = result.bundles
    bundle = json.loads(body)
    for entry in bundle["entry"]:
        if "recorded" in entry["resource"]:
            entry["resource"]["recorded"] = _SIGNED.isoformat()
    return bundle, result.written


if __name__ == "__main__":
    for name, content in files().items():
        (FOLDER / name).parent.mkdir(exist_ok=True)
        (FOLDER / name).write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
