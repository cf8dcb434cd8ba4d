"""Write the vocabulary's titles.tsv from the library in use: `make titles`."""

from afternote.library import vocabulary
from afternote.library.records import SITE
from afternote.library.store import open_library
from afternote.settings import load_settings

titles = {entry.url: entry.title for entry in open_library(load_settings()).records()}
urls = sorted({choice.url for definition in vocabulary.definitions() for choice in definition.pages})
if unknown := [url for url in urls if url not in titles]:
    raise SystemExit(f"The library lacks: {', '.join(unknown)}")
vocabulary.TITLES.write_text("".join(f"{url.removeprefix(SITE)}\t{titles[url]}\n" for url in urls), encoding="utf-8")
