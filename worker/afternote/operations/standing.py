"""Where a note stands now and why, in a sentence that an operator can repeat to a clinician.

`afternote trace` and the console's look-up both show it. It never says what the links are about.
"""

from typing import Literal

from msgspec import Struct

from afternote.lifecycle.transitions import DISPUTES
from afternote.operations.words import count
from afternote.policy.plan import ALL_DECLINED, ALL_HELD
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.history import HistoryEntry, links_of
from afternote.store.lookup import FoundNote, find_notes
from afternote.store.status import SystemStatus, read_status

Tone = Literal["ok", "quiet", "warning", "critical"]

_NO_LINKS = {
    "unsigned": "is not signed yet",
    "no_text": "came with no text that could be read",
    "ignored": "is not of a kind that Afternote takes",
    "retracted": "was cancelled or replaced",
}


class Standing(Struct, frozen=True):
    note: FoundNote
    tone: Tone
    sentence: str


def look_up(redis: Redis, settings: Settings, name: str) -> list[Standing]:
    notes = find_notes(redis, settings, name)
    status = read_status(redis)
    return [Standing(note, *_describe(note, status, drafts=settings.writes_drafts)) for note in notes]


def _describe(note: FoundNote, status: SystemStatus, *, drafts: bool) -> tuple[Tone, str]:
    lines = [each.line for each in note.history]
    written = next((line for line in reversed(lines) if line.outcome in ("delivered", "withdrawn", "skipped")), None)
    sent = _sent(written, note.to_review, drafts=drafts) if written and written.outcome == "delivered" else ""
    still = f" Until then, the chart stays as it was: {sent}." if sent else ""
    if note.to_remove:
        return (
            "critical",
            "Links that this note no longer calls for are still in the chart. Someone must remove them by hand.",
        )
    if note.unread:
        subject = "A later message about this note" if note.document else "The message"
        return "warning", f"{subject} has arrived, and is waiting to be read{_why_waiting(status, 'analysis')}.{still}"
    if note.undelivered:
        return (
            "warning",
            f"The note has been read, and is waiting to be written{_why_waiting(status, 'delivery')}.{still}",
        )
    if note.failure and note.failure.cause in DISPUTES:
        return (
            "critical",
            "Failed: two messages name different patients for this note. Check whose it is.",
        )
    if note.failure:
        step = "read" if note.failure.stage == "analysis" else "written to the chart"
        return (
            "critical",
            f"Failed: the note could not be {step}. An operator must fix the cause below, and replay it.{still}",
        )
    if sent:
        last = lines[-1].outcome
        later = f" A later version {_NO_LINKS[last]}." if last in ("unsigned", "ignored") else ""
        return "ok", f"{sent.capitalize() if note.to_review else f'The note is done: {sent}'}.{later}"
    return "quiet", _why_no_links(written or lines[-1], lines, note.to_review)


def _why_no_links(cause: HistoryEntry, lines: list[HistoryEntry], to_review: int) -> str:
    if to_review:
        return f"The patient has no links from this note yet: {_held_now(to_review)}."
    if cause.outcome == "withdrawn":
        had_links = any(line.outcome == "delivered" for line in lines)
        opening = "Its links were withdrawn" if had_links else "The patient has no links from this note"
        return f"{opening}, because {cause.reason.partition(';')[0]}."
    if cause.outcome in _NO_LINKS:
        return f"The patient has no links from this note, because it {_NO_LINKS[cause.outcome]}."
    reason = ALL_DECLINED if cause.reason == ALL_HELD else cause.reason
    return f"The patient has no links from this note{': ' * bool(reason)}{reason}."


def _sent(line: HistoryEntry, to_review: int, *, drafts: bool) -> str:
    active, held = links_of(line)
    sent = f"{count(active, 'link') if active else 'no link'} went to the patient's chart"
    if to_review:
        return f"{sent}, and {_held_now(to_review)}"
    if held:
        return f"{sent}, and {held} {'was' if held == 1 else 'were'} {'held as a draft' if drafts else 'not released'}"
    return sent


def _held_now(links: int) -> str:
    return f"{links} {'waits' if links == 1 else 'wait'} for a clinician's review"


def _why_waiting(status: SystemStatus, stage: Literal["analysis", "delivery"]) -> str:
    if status.paused:
        return ", because work is paused"
    if not status.workers:
        return ", because no worker is running"
    return f": {status.obstacles[stage]}" if stage in status.obstacles else ""
