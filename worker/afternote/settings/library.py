"""Where the library lives, where it comes from and what searches it."""

from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, SecretStr, field_validator, model_validator


class LibrarySettings(BaseModel):
    home: Path = Field(
        default_factory=lambda: Path.home() / ".local/share/afternote",
        description="The folder that holds the built library and a site's own models.",
    )
    site_pages_only: bool = Field(
        default=False,
        description="Send only the site's own and preferred pages.",
    )
    medlineplus_url: str = Field(
        default="https://medlineplus.gov/",
        description="Where `library sync` and `check` find MedlinePlus, or a mirror.",
    )
    mesh_url: str = Field(
        default="https://nlmpubs.nlm.nih.gov/projects/mesh/MESH_FILES/xmlmesh/",
        description="The web folder in which `library sync` finds MeSH's `descYYYY.gz`.",
    )
    opensearch_url: str | None = Field(
        default=None, description="The OpenSearch server, as `https://host:9200`. Unset, an embedded index is used."
    )
    opensearch_username: str | None = Field(default=None, description="The login for OpenSearch.")
    opensearch_password: SecretStr | None = Field(default=None, description="Its password.")
    opensearch_ca_file: FilePath | None = Field(default=None, description="Its certificate authorities, if private.")
    opensearch_index_prefix: str = Field(
        default="afternote",
        pattern=r"^[a-z0-9][a-z0-9_-]{0,99}$",
        description="What the names of our indexes begin with.",
    )
    opensearch_timeout: float = Field(default=10, gt=0, description="Seconds to wait for a search on OpenSearch.")

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("medlineplus_url", "mesh_url", "opensearch_url")
    @classmethod
    def _web_folder(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url:
            raise ValueError("must hold no login; OpenSearch's goes in opensearch_username and opensearch_password")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must begin with http:// or https:// and a host")
        return url.rstrip("/") + "/"

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if (self.opensearch_username is None) != (self.opensearch_password is None):
            raise ValueError("set both opensearch_username and opensearch_password, or neither")
        return self
