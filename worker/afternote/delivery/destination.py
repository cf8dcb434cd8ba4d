"""What every output implements. `runtime.delivery.deliver` is its only caller.

A method raises TransientError for the note to be tried again, and PermanentError for it to fail with that cause.
"""

from typing import Protocol

from afternote.delivery.journal import DeliveryResult, DeliveryState, Save
from afternote.notes import NoteEvent
from afternote.policy.plan import DeliveryPlan, Subject


class Destination(Protocol):
    """It keeps no state about notes, and threads share it."""

    @property
    def looks_up_patients(self) -> bool:
        """If so, `find_subject` is called only for a note that may have something to write."""

    def find_subject(self, note: NoteEvent) -> Subject | None:
        """The note's patient and visit as the destination knows them: the right ones, or an error."""

    def write(self, plan: DeliveryPlan, state: DeliveryState, save: Save) -> DeliveryResult:
        """Bring the chart from `state` into line with the plan. It must be safe to call again after any failure.

        `save` stores a state at once. Call it before a write whose answer could be lost.
        """

    def check(self) -> str:
        """Test the connection for `afternote check`, writing nothing, and say what was found."""
