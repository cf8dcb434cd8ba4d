import os
from pathlib import Path

import pytest

pytest_plugins = [
    "tests.servers.redis",
    "tests.servers.opensearch",
    "tests.servers.fhir",
    "tests.servers.hl7",
    "tests.servers.browser",
]


@pytest.fixture(scope="session", autouse=True)
def _no_site_settings(tmp_path_factory):
    """Keep the developer's own settings and library out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AFTERNOTE_")]:
            patch.delenv(name)
        empty = tmp_path_factory.mktemp("settings") / "afternote.toml"
        empty.touch()
        patch.setenv("AFTERNOTE_CONFIG", str(empty))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERNOTE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which is not ours to distribute."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared")
    return folder


@pytest.fixture(scope="session")
def linker(tmp_path_factory, _no_site_settings):
    """With the built-in library and the shipped model."""
    from afternote.linking.linker import Linker
    from afternote.settings import Settings

    return Linker.open(Settings(home=tmp_path_factory.mktemp("no-library")))
