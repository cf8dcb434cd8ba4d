"""The review of held links."""

from pydantic import BaseModel, Field


class ReviewSettings(BaseModel):
    review_days: float = Field(
        default=14, gt=0, le=365, description="How long a held link waits for a clinician before it expires unsent."
    )
    review_undo_seconds: float = Field(
        default=10, ge=0, le=600, description="How long a decision on the review page waits, so that it can be undone."
    )
    review_memory_days: int = Field(
        default=180, ge=1, description="How long a decision on a patient and page is applied to their later notes."
    )
    review_sample: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The share of all notes, such as 0.02, whose links wait for review to measure the misleading rate.",
    )
