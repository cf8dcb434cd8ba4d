import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[2] / "corpus"
PARAGRAPH = '<p><a href="/wiki/Gout">Gout</a> may follow <a href="/wiki/Diabetes">diabetes</a>. Gout is painful.</p>'


@pytest.fixture
def notes_file(tmp_path):
    file = tmp_path / "notes.jsonl"
    file.write_text("".join((CORPUS / "office.jsonl").read_text().splitlines(keepends=True)[:48]))
    return file


@pytest.fixture
def articles_file(tmp_path):
    file = tmp_path / "articles.jsonl"
    file.write_text("".join(json.dumps({"title": f"Article {n}", "html": PARAGRAPH * 3}) + "\n" for n in range(20)))
    return file


@pytest.fixture
def brief(monkeypatch):
    """Fits with fewer steps, which is enough to show that each part is joined up."""
    monkeypatch.setattr("afternote.training.network.STEPS", 100)
    monkeypatch.setattr("afternote.training.network.MEMBERS", 2)
    monkeypatch.setattr("afternote.training.adaptation.ITERATIONS", 15)
    monkeypatch.setattr("afternote.training.line_model.ITERATIONS", 15)
    monkeypatch.setattr("afternote.evaluation.adaptation_study.PAPER_NOTES", 4)
