"""The links as a page that a patient can read."""

from collections.abc import Sequence
from html import escape

from afternote.library.records import SITE
from afternote.links import Page
from afternote.notes import HANDOUT_HEADING

_WORDS = {
    "en": (
        "These pages may help you learn about your care. They were chosen automatically and do not replace "
        "your care team's advice. Ask your care team about anything that does not seem to apply to you.",
        "MedlinePlus pages are courtesy of the National Library of Medicine, which does not endorse this handout.",
    ),
    "es": (
        "Estas páginas pueden ayudarle a entender su atención médica. Se eligieron automáticamente y no sustituyen "
        "los consejos de su equipo de atención. Consulte a su equipo si algo no parece corresponder a su caso.",
        "Las páginas de MedlinePlus son cortesía de la Biblioteca Nacional de Medicina, que no respalda este folleto.",
    ),
}


def handout(pages: Sequence[Page], language: str, content_type: str) -> str:
    advice, credit = _WORDS[language]
    closing = [credit] if any(page.url.startswith(SITE) for page in pages) else []
    if content_type == "text/plain":
        items = [f"{' '.join(page.title.split())}\n{page.url}" for page in pages]
        return "\n\n".join([HANDOUT_HEADING, advice, *items, *closing]) + "\n"
    links = "".join(
        f'<li><a href="{escape(page.url)}" lang="{escape(page.language)}">{escape(page.title)}</a></li>'
        for page in pages
    )
    return (
        f'<!DOCTYPE html><html lang="{language}" xmlns="http://www.w3.org/1999/xhtml">'
        f'<head><meta charset="utf-8"/><title>{HANDOUT_HEADING}</title></head>'
        f'<body><h1 lang="en">{HANDOUT_HEADING}</h1><p>{advice}</p><ul>{links}</ul>'
        f"{''.join(f'<p>{line}</p>' for line in closing)}</body></html>"
    )
