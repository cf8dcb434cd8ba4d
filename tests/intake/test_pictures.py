import base64
import json
from io import BytesIO

import pytest
from PIL import Image

from tests.intake.reading import one
from tests.messages import attachment, document_reference, encapsulated, mdm, obx


def picture(width, height, kind="PNG", **options):
    file = BytesIO()
    Image.effect_noise((width, height), 20).save(file, kind, **options)
    return file.getvalue()


def beside_text(segment):
    event = one(mdm(None, segments=[obx("Gout flare."), segment]))
    assert (event.outcome, event.text) == ("processed", "Gout flare.")
    return event


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "TIFF"])
@pytest.mark.parametrize(("size", "held"), [((300, 90), False), ((512, 512), False), ((612, 792), True)])
def test_a_scan_holds_the_links_and_a_logo_does_not(kind, size, held):
    assert beside_text(encapsulated(picture(*size, kind), f"image^{kind}")).partly_read is held


@pytest.mark.parametrize(
    ("data", "held"),
    [
        (picture(1900, 600), False),
        (picture(300, 90, "TIFF", save_all=True, append_images=[Image.new("L", (1728, 2200))]), True),
        (picture(300, 90)[:20], True),
        (b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"><path d="M0 0L9 9"/></svg>', False),
        (b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"><text>Not gout</text></svg>', True),
    ],
    ids=["letterhead", "fax behind a small cover", "damaged", "drawn signature", "drawing with words"],
)
def test_only_a_picture_known_to_be_no_page_is_passed_over(data, held):
    assert beside_text(encapsulated(data, "application^octet-stream")).partly_read is held


def test_a_signature_may_come_as_base64_in_a_line_of_text():
    assert not beside_text(obx(base64.b64encode(picture(300, 90)).decode())).partly_read


@pytest.mark.parametrize(
    ("label", "pointer", "held"),
    [
        ("SIG^Signature", "77.png", False),
        ("IMG^Images", "https://pacs.example/study/1", False),
        ("DOC^Report", "https://logon.example/1.pdf", True),
    ],
)
def test_a_pointer_holds_the_links_if_it_may_lead_to_text(label, pointer, held):
    assert beside_text(obx(pointer, kind="RP", label=label)).partly_read is held


def test_a_logo_beside_a_fhir_notes_text_holds_nothing():
    parts = attachment(picture(300, 90), "image/png"), attachment("Gout flare.", "text/plain")
    event = one(document_reference(content=[{"attachment": part} for part in parts]))
    assert (event.text, event.partly_read) == ("Gout flare.", False)


@pytest.mark.parametrize(("size", "held"), [((300, 90), False), ((612, 792), True)])
def test_a_reports_conclusion_is_held_for_a_scan_alone(size, held):
    report = {"resourceType": "DiagnosticReport", "id": "1", "status": "final", "subject": {"reference": "Patient/1"}}
    report |= {"conclusion": "Gout.", "presentedForm": [attachment(picture(*size), "image/png")]}
    event = one(json.dumps(report).encode())
    assert (event.text, event.partly_read) == ("Gout.", held)


def test_a_logo_alone_is_no_note():
    assert one(mdm(None, segments=[encapsulated(picture(300, 90), "image^png")])).outcome == "no_text"
