"""The example messages that the tour and the demo's traffic send, and their hospital. All of it is made up."""

from pathlib import Path

from msgspec import Struct


class Example(Struct, frozen=True):
    file: str
    title: str

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "examples" / self.file


DISCHARGE = Example("discharge.hl7", "A discharge summary after heart failure (HL7 v2 MDM^T02)")
DIABETES = Example("diabetes.json", "An office visit for diabetes; her mother had breast cancer (FHIR)")
DEPRESSION = Example("depression.json", "A visit for migraine and depression, which is a sensitive topic (FHIR)")
DRAFT = Example("draft.hl7", "A consultation that is not signed yet (HL7 v2 MDM^T02)")
MISFILED = Example("emergency.hl7", "An emergency visit for a kidney stone (HL7 v2 MDM^T02)")
CANCELLATION = Example("cancellation.hl7", "That note is cancelled, as it was in the wrong chart (HL7 v2 MDM^T11)")

EXAMPLES = (DISCHARGE, DIABETES, DEPRESSION, DRAFT, MISFILED, CANCELLATION)

LETTERHEAD = {
    "hospital_name": "Example General Hospital",
    "hospital_phone": "(555) 555-0100",
    "hospital_logo_file": Path(__file__).with_name("logo.svg"),
}
