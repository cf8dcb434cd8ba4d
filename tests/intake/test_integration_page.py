"""The examples of docs/integration.md."""

import json
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from fhir.resources.R4B.subscription import Subscription

from afternote.cli.check_message import check_messages
from afternote.settings import Settings, load_settings

PAGE = (Path(__file__).parents[2] / "docs/integration.md").read_text("utf-8")
AFTERNOTE = [sys.executable, "-m", "afternote"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AFTERNOTE_CONFIG")
    Path("afternote.toml").write_text(blocks("toml")[0])
    Path("note.hl7").write_text(blocks("hl7")[0])
    return Path("note.hl7")


def test_the_settings_and_the_subscription_are_valid():
    assert Settings(**tomllib.loads(blocks("toml")[1])).source("teaching").mode == "shadow"
    assert Subscription.model_validate(json.loads(blocks("json")[0])).channel.endpoint.endswith("/hook")


def test_check_prints_what_the_page_shows(sample, capsys):
    assert check_messages([sample], load_settings())
    shown = [line for line in blocks("console")[0].splitlines() if not line.startswith("$")]
    assert capsys.readouterr().out.splitlines()[: len(shown)] == shown


def test_check_fails_a_sender_that_the_worker_would_not_take(sample, capsys):
    sample.write_text(sample.read_text().replace("DICTATE", "OTHER"))
    assert not check_messages([sample], load_settings())
    assert "not one of the named sources" in capsys.readouterr().out


def test_the_sample_reaches_the_chart_and_its_cancellation_follows(sample, redis_url, fhir, monkeypatch):
    def submit_until(status):
        subprocess.run([*AFTERNOTE, "submit", sample], check=True)
        deadline = time.monotonic() + 40
        while [request["status"] for request in fhir.all()] != [status]:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return fhir.all()[0]

    fhir.add_patient(system="https://general.example/mrn")
    monkeypatch.setenv("AFTERNOTE_FHIR_URL", fhir.url)
    with subprocess.Popen([*AFTERNOTE, "worker", "--processes", "1"]) as worker:
        try:
            request = submit_until("active")
            sample.write_text(sample.read_text().replace("T02", "T11"))
            submit_until("entered-in-error")
        finally:
            worker.terminate()
    assert request["subject"]["reference"] == "Patient/p1"
    assert "https://medlineplus.gov/asthma.html" in [each["contentAttachment"]["url"] for each in request["payload"]]
