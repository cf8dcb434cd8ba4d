"""A hospital's own catalogue: building it, looking into it, checking it, and linking and searching with it."""

import random
import shutil
import tempfile
from pathlib import Path

from afternote.library.store import open_library
from afternote.spreadsheets import write_rows
from benchmarks.bench import Bench
from benchmarks.features.files import time_link
from benchmarks.features.reviewing import REVIEWED, searching
from benchmarks.features.timing import Timings, command
from benchmarks.workload import as_hl7
from tests.servers.web import serve

_WORDINGS = (
    "{}: Care Instructions",
    "{} in Children: Care Instructions",
    "{} in Teens: Care Instructions",
    "Learning About {}",
    "{}: What to Expect at Home",
    "{} During Pregnancy",
    "Preventing {}",
    "Living With {}",
)


def catalogue(bench: Bench, pages: int) -> Timings:
    """The titles are MedlinePlus's subjects in a vendor's wordings, so a large catalogue has several on each.

    The lists of changes each have a twentieth as many rows.
    """
    subjects = [record.title for record in open_library(bench.shell.settings).records()]
    titles = random.Random(0).sample([wording.format(each) for each in subjects for wording in _WORDINGS], pages - 1)
    home = shutil.copytree(bench.home, Path(tempfile.mkdtemp(dir=bench.folder)) / "home")
    with serve(lambda _: (200, {}, b"")) as url, bench.site(home=home, **REVIEWED) as site:
        rows = [(f"{url}/{number}", title) for number, title in enumerate([*titles, "Asthma: Care Instructions"])]
        (folder := site.folder / "catalogue").mkdir()
        changed = pages // 20
        lists = {
            "pages": [("url", "title"), *rows],
            "terms": [("term", "concept"), *((f"wheeze{number}x", "asthma") for number in range(changed))],
            "blocked": [("url",), *((address,) for address, _ in rows[:changed])],
            "preferred": [("concept", "url"), *(("gout", address) for address, _ in rows[changed : 2 * changed])],
        }
        for name, content in lists.items():
            (folder / f"{name}.csv").write_bytes(write_rows(content))
        yield command(site, "library build", folder, expect="Concepts reach")
        yield command(site, "library show", "asthma", expect=url)
        yield command(site, "library check --own", "--pause", 0, expect=" live, 0 moved, 0 gone")
        for name, count in (("one note", 1), ("500 notes", 500)):
            batch = b"".join(bench.workload.messages(as_hl7, range(count)))
            yield f"`link` with a catalogue, {name}", time_link(site, [batch], "hl7")
        yield from searching(site, expect=url)
    shutil.rmtree(home)
