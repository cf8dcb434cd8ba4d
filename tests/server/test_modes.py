import pytest

from afternote.operations.modes import where_links_go
from afternote.settings import Settings


@pytest.mark.parametrize(
    ("sources", "said"),
    [
        ({}, "Links go to the outbox."),
        ({"default": {"mode": "shadow"}}, "Every source is in shadow, so no link is written."),
        (
            {"a": {"mode": "shadow"}, "b": {"excluded": True}},
            "Every source is in shadow or excluded, so no link is written.",
        ),
        ({"a": {"mode": "shadow"}, "b": {}}, "Links go to the outbox; in shadow: a."),
    ],
)
def test_it_says_which_sources_write_nothing(sources, said):
    assert where_links_go(Settings(sources=sources)) == said
