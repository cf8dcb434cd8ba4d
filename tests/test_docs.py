"""The docs' examples run, and what they name exists."""

import json
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from afternote.cli import main
from afternote.settings import Settings
from afternote.training.corpus import read_notes
from scripts import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("*/*.md"), *(ROOT / "worker").rglob("*.md")]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [body for kind, body in found if kind == language]


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/linking.md"], ids=["README", "linking"])
def test_sessions_print_what_the_page_shows(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    steps = re.findall(r"^\$ afternote (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert steps
    for command, shown in steps:
        result = CliRunner().invoke(main, shlex.split(command))
        assert result.exit_code == 0
        assert result.stdout == shown or not shown


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    targets = re.findall(r"\]\((?!http)([^)]+)\)|^\[[^]]+\]: (?!http)(\S+)", page.read_text("utf-8"), re.MULTILINE)
    for target in map("".join, targets):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


@each_page
def test_every_command_option_and_setting_exists(page):
    for line in re.findall(r"(?:^|\$ |`)afternote ([a-z][^`#&|\n]*)", page.read_text("utf-8"), re.MULTILINE):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        options = {name for parameter in command.params for name in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= options, line
    for block in blocks(page, "toml"):
        assert set(tomllib.loads(block)) <= set(Settings.model_fields)


def test_the_example_of_a_labelled_note_is_one(tmp_path):
    [example] = blocks(ROOT / "docs/linking.md", "json")
    (tmp_path / "notes.jsonl").write_text(json.dumps(json.loads(example)))
    [note] = read_notes([tmp_path / "notes.jsonl"])
    assert (note.grade("https://medlineplus.gov/heartfailure.html"), note.grade("stroke.html")) == (2, -1)


def test_every_function_and_file_that_the_architecture_names_exists():
    names = re.findall(r"`([\w./]+)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    functions = [name for name in names if re.fullmatch(r"\w+(\.\w+){2,}", name)]
    files = [name for name in names if re.match(r"\w+/\w", name)]
    assert min(len(functions), len(files)) > 5
    for name in functions:
        assert pkgutil.resolve_name(f"afternote.{name}")
    for name in files:
        assert (ROOT / name).exists() or (ROOT / "worker/afternote" / name).exists(), name


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.page(), "run `make generated`"
    assert set(re.findall(r"^\| `(\w+)`", settings_page.page(), re.MULTILINE)) >= set(Settings.model_fields)


def test_a_wheel_holds_the_whole_package_and_links_from_any_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
        packed = set(wheel.namelist())
    files = [file for file in (ROOT / "worker").rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert {file.relative_to(ROOT / "worker").as_posix() for file in files} <= packed
    command = [sys.executable, "-m", "afternote", "link", ROOT / "examples/note.txt"]
    assert "asthma.html" in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
