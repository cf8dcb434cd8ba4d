"""Composing and rendering handouts as a worker does. It is done here, since no note gives ten times the usual links."""

import time
from datetime import date
from typing import get_args

from PIL import Image

from afternote.delivery.handout.model import compose
from afternote.delivery.handout.render import ContentType, render
from afternote.language.compiler import load_lexicon
from afternote.library.store import open_library
from afternote.linking.lookup import link_to
from benchmarks.bench import Bench
from benchmarks.features.timing import Timings

HANDOUTS = 50


def handouts(bench: Bench, size: int) -> Timings:
    """Each has a letterhead with a logo, and pages that the others lack."""
    Image.radial_gradient("L").resize((2000, 500)).save(logo := bench.folder / "logo.png")
    settings = bench.shell.settings.model_copy(update={"hospital_name": "General", "hospital_logo_file": logo})
    lexicon = load_lexicon(library := open_library(settings))
    links = [link_to(library, lexicon, url) for url in list(lexicon.pages)[: HANDOUTS * size]]
    for form in get_args(ContentType):
        render(compose(links[:1], "en", None, settings), form)  # loads its library
        started = time.process_time()
        for first in range(HANDOUTS):
            assert render(compose(links[first::HANDOUTS], "en", date(2026, 3, 1), settings), form)
        yield f"Handouts, {form}", time.process_time() - started
