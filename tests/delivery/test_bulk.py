import json
from urllib.parse import unquote

import pytest
from click.testing import CliRunner

from afternote.cli import main
from tests.servers.web import serve

NOTES = b'{"resourceType":"DocumentReference","id":"1"}\n'


def export(tmp_path, monkeypatch, *, needs_token, files_elsewhere, errors=()):
    """The command's result, and the headers that each path was asked for with."""
    asked = {}
    polls = [(202, {"Retry-After": 0}, b""), (429, {"Retry-After": 0}, b"")]

    def answer(request):
        asked[unquote(request.path)] = request.headers
        if request.command == "DELETE":
            asked["deleted"] = request.path
            return 202, {}, b""
        if "$export" in request.path:
            return 202, {"Content-Location": f"{ehr}/jobs/1"}, b""
        if request.path == "/jobs/1":
            output = [{"type": "DocumentReference", "url": f"{store if files_elsewhere else ehr}/files/1"}]
            manifest = {"requiresAccessToken": needs_token, "output": output, "error": errors}
            return polls.pop() if polls else (200, {}, json.dumps(manifest).encode())
        return (307, {"Location": f"{store}/blob"}, b"") if request.path == "/files/1" else (200, {}, NOTES)

    with serve(answer) as ehr, serve(answer) as store:
        monkeypatch.setenv("AFTERNOTE_FHIR_URL", f"{ehr}/fhir")
        monkeypatch.setenv("AFTERNOTE_FHIR_TOKEN", "secret")
        return CliRunner().invoke(main, ["export", str(tmp_path / "out"), "--since", "2026-01-01"]), asked


@pytest.mark.parametrize(("needs_token", "elsewhere"), [(True, False), (False, False), (False, True)])
def test_notes_are_downloaded_and_the_token_goes_only_where_needed(tmp_path, monkeypatch, needs_token, elsewhere):
    result, asked = export(tmp_path, monkeypatch, needs_token=needs_token, files_elsewhere=elsewhere)
    [file] = (tmp_path / "out").iterdir()
    assert (result.exit_code, result.stdout, file.read_bytes()) == (0, f"{file}\n", NOTES)
    assert file.stat().st_mode & 0o077 == 0
    start = "/fhir/Patient/$export?_type=DocumentReference,DiagnosticReport&_since=2026-01-01T00:00:00+00:00"
    assert asked["deleted"] == "/jobs/1"
    assert asked[start]["Prefer"] == "respond-async"
    assert ("Authorization" in asked["/files/1"], "Authorization" in asked["/blob"]) == (needs_token, False)


def test_the_token_goes_to_no_other_host(tmp_path, monkeypatch):
    result, asked = export(tmp_path, monkeypatch, needs_token=True, files_elsewhere=True)
    assert "another host" in result.stderr
    assert asked["deleted"] == "/jobs/1"
    assert ("/files/1" in asked, list((tmp_path / "out").iterdir())) == (False, [])


def test_an_incomplete_export_fails_and_keeps_its_files(tmp_path, monkeypatch):
    errors = [{"type": "OperationOutcome", "url": "errors"}]
    result, _ = export(tmp_path, monkeypatch, needs_token=False, files_elsewhere=False, errors=errors)
    assert (result.exit_code, len(list((tmp_path / "out").iterdir()))) == (1, 1)
    assert "some notes may be missing" in result.stderr
