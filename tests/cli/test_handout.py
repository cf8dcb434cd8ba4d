import pytest
from click.testing import CliRunner

from afternote.cli import main
from tests.messages import mdm
from tests.runtime.site import ASTHMA, GOUT


@pytest.fixture
def handout(tmp_path):
    def run(content, *options, out="out.txt"):
        (tmp_path / "note").write_bytes(content)
        result = CliRunner().invoke(main, ["handout", str(tmp_path / "note"), "--out", str(tmp_path / out), *options])
        assert (tmp_path / out).exists() == (result.exit_code == 0), result.output
        return (tmp_path / out).read_bytes() if result.exit_code == 0 else result.stderr

    return run


@pytest.mark.parametrize(("out", "start"), [("a.PDF", b"%PDF-"), ("a.html", b"<!DOCTYPE"), ("a.txt", b"Health")])
def test_the_ending_chooses_the_form(handout, tmp_path, out, start):
    assert handout(mdm(ASTHMA), out=out).startswith(start)
    assert (tmp_path / out).stat().st_mode & 0o077 == 0


def test_a_held_link_is_left_out(handout):
    text = handout(mdm(f"{ASTHMA} HIV infection."))
    assert b"asthma.html" in text
    assert b"hiv" not in text.lower()


def test_the_language_is_the_messages_unless_one_is_given(handout):
    assert "Información".encode() in handout(mdm(ASTHMA, pid_fields={15: "spa"}))
    assert "Información".encode() in handout(mdm(ASTHMA), "--language", "Spanish")


def test_of_several_notes_it_takes_the_discharge_summary_and_never_a_cancelled_one(handout):
    assert b"asthma.html" in handout(mdm(ASTHMA, note_type="DS") + mdm(GOUT, document="D2"))
    assert b"asthma.html" in handout(mdm(ASTHMA) + mdm(GOUT, document="D2") + mdm(None, document="D2", event="T11"))


def test_an_addendum_takes_back_what_it_denies(handout):
    text = handout(mdm(f"{ASTHMA} Acute gout.") + mdm("No gout.", event="T06", document="D2", parent="D1"))
    assert (b"asthma.html" in text, b"gout.html" in text) == (True, False)


@pytest.mark.parametrize(
    ("content", "out", "cause"),
    [
        (mdm(ASTHMA), "a.docx", "must end in .pdf, .html or .txt"),
        (mdm(ASTHMA), "missing/a.txt", "cannot write"),
        (mdm(ASTHMA) + mdm(GOUT, document="D2", patient="2"), "a.txt", "several patients"),
        (mdm(ASTHMA, confidentiality="R"), "a.txt", "every link is held for review (the note is restricted"),
        (mdm(ASTHMA, status="IP"), "a.txt", "there is no handout"),
        (mdm("Doing well."), "a.txt", "the note calls for no links"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_says_why_it_writes_nothing(handout, content, out, cause):
    assert cause in handout(content, out=out)
