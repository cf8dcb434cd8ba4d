"""`afternote demo`, run as a new user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from afternote.demo.notes import EXAMPLES
from afternote.intake.files import read_file
from afternote.settings import Settings
from tests.runtime.site import descendants, is_alive, until


@contextmanager
def demo(folder, *options):
    """Afterwards, none of its processes or temporary files may be left."""
    (folder / "tmp").mkdir()
    command = [sys.executable, "-m", "afternote", "demo", "--out", "fhir.json", *options]
    environment = os.environ | {"TMPDIR": str(folder / "tmp")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **pipes) as process:
        started = set()
        try:
            yield process, started
            process.wait(60)
        finally:
            process.terminate()
    assert len(started) >= 2
    until(lambda: not any(map(is_alive, started)), 5)
    assert list((folder / "tmp").iterdir()) == []


def read_until(process, start):
    lines = []
    while not lines or not lines[-1].startswith(start):
        lines.append(process.stdout.readline())
        assert lines[-1], "".join(lines)
    return lines


def test_it_shows_each_notes_fate_and_keeps_away_from_the_users_own_site(tmp_path, monkeypatch, redis_client, fhir):
    monkeypatch.setenv("AFTERNOTE_FHIR_URL", fhir.url)
    (tmp_path / "afternote.toml").write_text("not even TOML")
    with demo(tmp_path) as (process, started):
        lines = read_until(process, "1. ")
        started.update(descendants(process.pid))
        shown = "".join(lines) + process.stdout.read()
    assert process.returncode == 0, shown
    _, discharge, diabetes, depression, draft, stone, cancelled, *_ = shown.split("\n\n")
    assert "Heart failure - discharge" in discharge
    assert "diabetestype2.html" in diabetes
    assert "breastcancer" not in diabetes
    active, held = depression.split("Held in Afternote")
    assert ("migraine.html" in active, "depression.html" in active, "depression.html" in held) == (True, False, True)
    assert "Nothing is written" in draft
    assert "kidneystones.html" in stone
    assert "entered-in-error" in cancelled
    assert (redis_client.dbsize(), fhir.all()) == (0, [])
    assert (tmp_path / "demo-handout.pdf").read_bytes().startswith(b"%PDF-")
    bundles = json.loads((tmp_path / "fhir.json").read_text())
    assert len(bundles) == 5
    fhir.validate(*(entry["resource"] for bundle in bundles for entry in bundle["entry"]))


def test_serve_leaves_a_console_with_live_traffic_until_sigterm(tmp_path):
    with demo(tmp_path, "--serve") as (process, started):
        url, name, password = (line.split()[1] for line in read_until(process, "Password")[-3:])
        started.update(descendants(process.pid))
        with httpx.Client(base_url=url, trust_env=False, follow_redirects=True) as client:
            assert "Failures" in client.post("login", data={"name": name, "password": password}).text
            until(lambda: "afternote_messages_total 6.0" not in client.get("metrics").text)
        process.terminate()
    assert process.returncode == 0


def test_ctrl_c_while_it_starts_stops_everything(tmp_path):
    with demo(tmp_path) as (process, started):
        until(lambda: started.update(descendants(process.pid)) or len(started) >= 2)
        os.killpg(process.pid, signal.SIGINT)
        assert "Stopped all" in process.stdout.read()
    assert process.returncode == 130


def test_every_packaged_example_is_on_the_tour():
    assert {example.path for example in EXAMPLES} == set(EXAMPLES[0].path.parent.iterdir())


@pytest.mark.parametrize("name", ["note.hl7", "note.json"])
def test_the_repositorys_samples_are_one_signed_note(name):
    folder = Path(__file__).resolve().parents[2] / "examples"
    [event] = read_file(folder / name, Settings())
    assert (event.signed, event.text.split()) == (True, (folder / "note.txt").read_text().split())
