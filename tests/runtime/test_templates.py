"""A site learns its templates from backfilled notes, through a real worker and Redis."""

import json

from afternote.store import keys
from afternote.store.erasure import erase
from afternote.store.frequencies.refresh import refresh
from afternote.store.queues.inbox import Lane
from tests.messages import mdm
from tests.runtime.site import Site, topics

STOCK = "Today's visit was for the patient's Parkinson disease, as the clinic's default wording has it."
NOTE = f"HPI: 60-year-old man with a sore toe.\n{STOCK}\nAssessment: Gout flare."


def titles(result):
    return {link["title"] for link in json.loads(result.stdout)["links"]}


def test_a_site_learns_its_templates_and_stores_no_text(tmp_path):
    file = tmp_path / "note.txt"
    file.write_text(NOTE)
    notes = [mdm(f"HPI: Well.\n{STOCK}", document=f"d{n}", patient=f"p{n}", message_id=f"m{n}") for n in range(60)]
    with Site(tmp_path) as site:
        before = site.run("link", "--site", "--json", file)
        assert "no counts of lines" in before.stderr
        site.run("explain", file, "--html", tmp_path / "why.html")
        assert 'class="template">Today' not in (tmp_path / "why.html").read_text()

        site.start_worker(1)
        site.put(*notes, lane=Lane.BACKFILL)
        site.settle()
        assert "Frequent lines: 2, in a sample of" in site.run("stats", "refresh").stdout
        assert titles(site.run("link", "--site", "--json", file)) - {"Foot pain"} == {"Gout"}
        site.run("explain", "--site", file, "--html", tmp_path / "why.html")
        assert 'class="template">Today' in (tmp_path / "why.html").read_text()
        file.write_text(f"HPI: 60-year-old man.\n{STOCK}\nAssessment: Stable.")
        assert "held for review" in site.run("handout", file, "--out", "handout.txt").stderr
        assert "calls for no links" in site.run("handout", "--site", file, "--out", "handout.txt").stderr

        site.send(mdm(NOTE, document="live", patient="new"))
        [bundle] = site.bundles()
        assert "gout" in (sent := topics(bundle["entry"][0]["resource"]))
        assert "parkinsonsdisease" not in sent

        sample = site.redis.hgetall(keys.LINES)
        assert b"parkinson" not in b"".join(sample.values()).lower()
        erase(site.redis, site.settings, "new")
        assert site.redis.hlen(keys.LINES) == len(sample) - 1

        site.redis.delete(keys.LINES)  # as after a restore from before there was a key
        site.send(notes[0].replace(b"d0", b"later"))
        assert site.redis.hget(keys.LINES, "key") != sample[b"key"]
        assert refresh(site.redis, site.settings).frequent_lines == 0
