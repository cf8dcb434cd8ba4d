"""What the handout says of the hospital."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field


def _digits_as_text(value: object) -> object:
    return str(value) if isinstance(value, int) else value


class HandoutSettings(BaseModel):
    hospital_name: str = Field(default="", max_length=150, description="The name at the top of the handout.")
    hospital_phone: Annotated[str, BeforeValidator(_digits_as_text)] = Field(
        default="", max_length=80, description="The number that the handout gives for questions."
    )
    hospital_logo_file: Path | None = Field(default=None, description="The handout's logo, as PNG, JPEG or SVG.")
