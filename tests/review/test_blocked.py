"""A page that the site blocks while its link waits for a reviewer."""

import pytest

from afternote.errors import PermanentError
from afternote.library.build import build
from afternote.linking.linker import prepare
from afternote.operations.reviewing import Reviewer
from afternote.policy.review import Verdict
from tests.review.support import HIV


def test_it_cannot_be_released_but_can_be_declined(ward, tmp_path):
    ward.send(HIV)
    [link] = ward.waiting()
    (folder := tmp_path / "files").mkdir()
    (folder / "blocked.csv").write_text(f"url\n{link.url}\n")
    settings = ward.site.settings.model_copy(update={"home": tmp_path / "home"})
    build(settings, folder, prepare)
    reviewer = Reviewer(ward.site.redis, settings, "dr-test")
    with pytest.raises(PermanentError, match="may not be sent"):
        reviewer.decide(link.id, Verdict.RELEASED)
    assert len(ward.waiting()) == 1
    reviewer.decide(link.id, Verdict.NOT_NEEDED)
    assert ward.waiting() == []
