"""Write docs/settings.md from the settings' own descriptions: `make generated`."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from afternote.settings import delivery, handout, hl7_output, intake, library, linking, review, runtime, server

PAGE = Path(__file__).parents[1] / "docs/settings.md"
INTRODUCTION = """# Settings

Settings come from `afternote.toml` in the working folder, or the file that `AFTERNOTE_CONFIG` names, and from the
environment, which wins. A setting's variable is its name in capitals after `AFTERNOTE_`, with `__` between levels:
`AFTERNOTE_FHIR_URL`, `AFTERNOTE_SOURCES__EHR__MODE`. A list or table in a variable is written as JSON. An unknown
name in the file is an error. Keys and certificates are in PEM. `make generated` writes this page from the code.
"""
SECTIONS: dict[str, tuple[type[BaseModel], ...]] = {
    "Intake": (intake.IntakeSettings,),
    "Each source, under `[sources.NAME]`": (intake.Source,),
    "Library and linking": (library.LibrarySettings, linking.LinkingSettings),
    "Delivery": (handout.HandoutSettings, delivery.DeliverySettings, hl7_output.Hl7OutputSettings),
    "Review": (review.ReviewSettings,),
    "Listeners, logins and alerts": (server.ServerSettings,),
    "Redis, workers and retention": (runtime.RuntimeSettings,),
}


def page() -> str:
    return "\n".join([INTRODUCTION, *(_section(title, groups) for title, groups in SECTIONS.items())])


def _section(title: str, groups: tuple[type[BaseModel], ...]) -> str:
    fields = {name: field for group in groups for name, field in group.model_fields.items()}
    rows = (f"| `{name}` | {_default(field)} | {_meaning(field)} |\n" for name, field in fields.items())
    return f"## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, frozenset | set):
        value = sorted(value)
    if isinstance(value, Path) and value.is_relative_to(Path.home()):
        value = f"~/{value.relative_to(Path.home())}"
    return "" if value in (None, (), [], {}) else f"`{json.dumps(to_jsonable_python(value))}`"


def _meaning(field: FieldInfo) -> str:
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    names = [f"`{choice}`" for choice in choices]
    listed = "" if all(name in str(field.description) for name in names) else f" One of {', '.join(names)}."
    return f"{field.description}{listed}".replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
