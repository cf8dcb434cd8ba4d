from collections import Counter

import pytest

from afternote.language.lexicon import ROUTES
from afternote.library import vocabulary
from afternote.library.store import open_library
from afternote.settings.library import LibrarySettings

PATIENTS = {"infant", "child", "adult", "female", "male", "pregnant"}


@pytest.fixture(scope="module")
def definitions():
    return vocabulary.definitions()


def test_braces_stand_for_each_choice():
    assert vocabulary.expand("type {2,II} {diabetes,}") == ["type 2 diabetes", "type 2", "type II diabetes", "type II"]


def test_no_name_or_term_has_two_meanings(definitions):
    terms = Counter(term for one in definitions for term in {term.text.lower() for term in one.terms})
    assert [term for term, count in terms.items() if count > 1] == []


def test_every_reference_names_a_concept(definitions):
    names = {one.name.lower() for one in definitions} | {"", vocabulary.NO_CONCEPT}
    used = {one.broader for one in definitions} | {sense.concept for sense in vocabulary.senses()}
    assert {name.lower() for name in used} - names == set()


def test_every_page_has_a_title_and_a_known_tag(definitions):
    choices = {choice for one in definitions for choice in one.pages}
    assert {choice.url for choice in choices} == {entry.url for entry in vocabulary.builtin_records()}
    assert {choice.tag for choice in choices} <= PATIENTS | set(ROUTES)


def test_every_page_is_one_of_nlms_under_its_own_title(full_library):
    sources = open_library(LibrarySettings(home=full_library))._edition.sources()
    known = {(entry.url, entry.title) for source in sources for entry in source.entries}
    assert {(entry.url, entry.title) for entry in vocabulary.builtin_records()} - known == set()
