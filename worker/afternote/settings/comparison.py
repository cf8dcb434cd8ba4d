"""Compares a running worker's settings with those that `check` and `status` read now, since a worker reads them once.

Only settings that decide what reaches a patient count. Logins, files and capacity rightly differ from host to host.
"""

from collections.abc import Mapping

from pydantic import BaseModel

from afternote.digests import digest
from afternote.settings import Settings
from afternote.settings.delivery import DeliverySettings
from afternote.settings.handout import HandoutSettings
from afternote.settings.hl7_output import Hl7OutputSettings
from afternote.settings.intake import IntakeSettings, Source
from afternote.settings.linking import LinkingSettings

_GROUPS: tuple[type[BaseModel], ...] = (
    DeliverySettings,
    Hl7OutputSettings,
    HandoutSettings,
    LinkingSettings,
    IntakeSettings,
)
_OF_A_HOST = ("_file", "_connections", "_timeout_seconds", "sources")
_COMPARED = [
    *(name for group in _GROUPS for name in group.model_fields if not name.endswith(_OF_A_HOST)),
    *("repeat_days", "summary_wait_hours", "review_days", "review_sample"),
]


def settings_digests(settings: Settings) -> dict[str, str]:
    """A digest of each value that is not the default. Never of a secret, which a digest would not keep."""
    values = _changed(settings, [name for name in _COMPARED if name not in Settings.LOGIN])
    for name in map(str.lower, settings.sources):
        fields = _changed(settings.source(name), list(Source.model_fields))
        values |= {f"sources.{name}": "listed"} | {f"sources.{name}.{field}": value for field, value in fields.items()}
    return {name: digest(value, size=3) for name, value in values.items()}


def differing(theirs: Mapping[str, str], settings: Settings) -> list[str]:
    ours = settings_digests(settings)
    return sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))


def _changed(model: BaseModel, names: list[str]) -> dict[str, str]:
    values = {name: getattr(model, name) for name in names}
    return {
        name: repr(sorted(value) if isinstance(value, frozenset) else value)
        for name, value in values.items()
        if value != type(model).model_fields[name].default
    }
