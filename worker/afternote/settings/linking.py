"""How links are chosen."""

from typing import Literal

from pydantic import BaseModel, Field

Strategy = Literal["per-concept", "whole-note", "all-concepts", "key-concepts", "two-stage"]


class LinkingSettings(BaseModel):
    strategy: Strategy = Field(
        default="per-concept",
        description="How queries are made. The others are for comparison, and are held.",
    )
