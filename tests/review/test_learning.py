"""What a site learns from review: the report, the random sample, pages that become held, and the sheet."""

import csv
import io
import json

import pytest

from afternote.evaluation.sheet import score_sheet
from afternote.notes import DocumentId
from afternote.operations.reports import read_report
from afternote.operations.reviewing import Reviewer
from afternote.policy.review import DOUBTED, Verdict, is_sampled
from afternote.store.reviews.doubted import hold_doubted_pages
from afternote.store.reviews.queue import all_waiting
from tests.messages import mdm
from tests.review.support import HIV
from tests.runtime.site import ASTHMA, GOUT, Site

NO_PAGE = "Assessment: Vertigo.\nPlan: Start betahistine."


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Ten sampled notes: six on gout, of which five are untrue, and four on asthma. Then one that is held anyway.

    One decision is undone, so its link is held a second time.
    """
    with Site(tmp_path_factory.mktemp("site"), review_sample=1) as site:
        site.start_worker(1)
        notes = [GOUT] * 6 + [ASTHMA] * 4 + [HIV]
        site.put(*(mdm(text, document=f"D{n}", patient=f"P{n}") for n, text in enumerate(notes)))
        site.settle()
        reviewer = Reviewer(site.redis, site.settings, "ana")
        verdicts = [Verdict.UNTRUE] * 5 + [Verdict.RELEASED] * 4 + [Verdict.NOT_NEEDED, Verdict.UNTRUE]
        links = {link.question.latest.patient.value: link.id for link in all_waiting(site.redis, site.settings)}
        reviewer.decide(links["P8"], Verdict.UNTRUE)
        site.settle()
        reviewer.undo(links["P8"])
        site.settle()
        for number, verdict in enumerate(verdicts):
            reviewer.decide(links[f"P{number}"], verdict)
        site.settle()
        yield site


def test_the_report_counts_each_link_once_however_often_its_note_comes(site):
    site.send(mdm(ASTHMA, document="D6", patient="P6", event="T08", time="20260302120000"))
    report = json.loads(site.run("report", "--json").stdout)
    counted = {name: amount for name, amount in report["totals"].items() if amount}
    assert counted == {"sent": 4, "held": 12, "released": 4, "declined": 7, "untrue": 6, "not-needed": 1}
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(site.run("report", "--csv", "-").stdout))}
    assert (rows["Gout"]["sent"], rows["Gout"]["held"], rows["Gout"]["untrue"]) == ("1", "6", "5")


def test_the_sample_gives_wilsons_interval_without_the_links_that_are_held_anyway(site):
    assert "50.0% (95% interval 23.7% to 76.3%): 5 of 10" in site.run("report").stdout


def test_decisions_are_scored_as_a_shadow_sheet(site):
    site.run("review", "export", "--sampled", "sampled.csv")
    figures = score_sheet(site.folder / "sampled.csv")
    assert (figures["links marked"], figures["misleading"], figures["precision"]) == (10, 0.5, 0.4)
    assert "first" not in figures


def test_the_refresh_holds_a_page_that_is_often_untrue_until_a_person_lifts_that(site):
    assert "Now holding Gout: clinicians found it untrue in 5 of 6" in site.run("stats", "refresh").stdout
    assert hold_doubted_pages(site.redis) == []
    site.send(mdm(GOUT + " " + ASTHMA, document="later", patient="later"))
    doubted = [each for each in all_waiting(site.redis, site.settings) if DOUBTED.reason in each.question.reasons]
    assert [each.question.page.title for each in doubted] == ["Gout"]
    assert site.run("review", "unhold", doubted[0].url).returncode == 0
    assert (hold_doubted_pages(site.redis), read_report(site.redis, 30).doubted) == ([], {})


def test_a_need_with_no_page_is_counted_once_a_note(site):
    for day in "12":
        site.send(mdm(NO_PAGE, document="unmet", patient="unmet", time=f"2026030{day}120000"))
    assert read_report(site.redis, 1).unmet == [("betahistine", 1)]


@pytest.mark.parametrize(("share", "least", "most"), [(0, 0, 0), (0.02, 160, 240), (1, 10_000, 10_000)])
def test_the_sample_has_the_share_that_was_asked_for(share, least, most):
    assert least <= sum(is_sampled(DocumentId("ehr", str(number)), share) for number in range(10_000)) <= most
