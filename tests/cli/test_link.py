import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import jsonschema
from click.testing import CliRunner

from afternote.cli import main
from tests.messages import document_reference, mdm

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/link-output.schema.json").read_text())
NOTE = "58-year-old man. Denies chest pain.\nAssessment: CHF. Major depression."


def run(tmp_path, *arguments, **files):
    paths = [tmp_path / name.replace("_", ".") for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return CliRunner().invoke(main, [*arguments, *map(str, paths)], catch_exceptions=False)


def lines(result):
    found = [json.loads(line) for line in result.stdout.splitlines()]
    for line in found:
        jsonschema.validate(line, SCHEMA)
    return found


def test_every_kind_of_file_gives_the_same_links(tmp_path):
    fhir = document_reference(NOTE, id="n1")
    found = lines(
        run(tmp_path, "link", "--json", a_txt=NOTE, b_hl7=mdm(NOTE), c_json=fhir, d_ndjson=fhir + b"\n" + fhir)
    )
    assert [sorted((link["title"], link["held"]) for link in line["links"]) for line in found] == [
        [("Depression", True), ("Heart Failure", False)]
    ] * 5
    assert [line["document"] for line in found[2:]] == ["n1"] * 3
    assert "text" not in found[0]


def test_a_bad_file_gets_its_line_and_the_rest_go_on(tmp_path):
    result = run(
        tmp_path,
        "link",
        "--json",
        "--with-text",
        gone_txt=None,
        bad_json="{",
        draft_hl7=mdm(NOTE, status="IP"),
        a_txt=NOTE,
    )
    found = lines(result)
    assert [line["outcome"] for line in found] == ["rejected", "rejected", "unsigned", "processed"]
    assert [bool(line["links"]) for line in found] == [False, False, False, True]
    assert (found[-1]["text"], result.exit_code) == (NOTE, 0)


def test_a_patient_who_has_died_gets_no_links(tmp_path):
    [line] = lines(run(tmp_path, "link", "--json", a_txt=NOTE + " The patient expired at noon."))
    assert (line["links"], line["reason"]) == ([], "nothing would be written: the patient has died")


def test_a_note_cannot_steer_the_terminal(tmp_path):
    for command in (["link", "--with-text"], ["explain"]):
        output = run(tmp_path, *command, a_txt=NOTE + " \x1b]0;title\x07 [bold]").stdout
        assert "Your note mentions CHF, which means heart failure." in output
        assert "[bold]" in output
        assert "\x1b" not in output


def test_explain_writes_a_page_that_shows_each_decision(tmp_path, page):
    out = tmp_path / "why.html"
    run(
        tmp_path,
        "explain",
        "--html",
        str(out),
        a_txt=NOTE + " A1c <b onclick=x>7</b> <script>document.title=1</script>",
    )
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(out.as_uri())
    assert page.locator(".note .linked").all_inner_texts()[:2] == ["CHF", "Major depression"]
    assert page.locator(".note .cue").all_inner_texts() == ["Denies"]
    assert "<script>" in page.locator(".note").inner_text()
    page.locator(".note .excluded").first.click()
    assert "it is denied" in page.locator(".reason:target").inner_text()
    assert requests == [out.as_uri()]


def test_explain_says_why_there_is_nothing_to_explain(tmp_path):
    result = run(tmp_path, "explain", a_hl7=mdm(NOTE, status="IP"))
    assert result.exit_code == 1
    assert "there is no note to explain" in result.stderr


def test_many_files_give_the_same_lines_in_the_same_order_as_few_at_a_time(tmp_path):
    files = [tmp_path / f"{number}.txt" for number in range(150)]
    for file, problem in zip(files, cycle(["Asthma", "Gout", "Migraine", "\0"]), strict=False):
        file.write_text(f"50-year-old man.\nAssessment: {problem}.")
    command = [sys.executable, "-m", "afternote", "link", "--json"]
    together, *apart = (subprocess.check_output([*command, *some]) for some in (files, files[:75], files[75:]))
    assert (together.count(b"\n"), together.count(b"gout.html")) == (150, 38)
    assert together == b"".join(apart)


def test_a_page_written_over_a_file_that_others_could_read_is_private(tmp_path):
    (page := tmp_path / "page.html").touch()
    page.chmod(0o644)
    run(tmp_path, "explain", "--html", str(page), note_txt=NOTE)
    assert (page.stat().st_mode & 0o077, "CHF" in page.read_text()) == (0, True)
