"""A patient's recent visits: which notes make one set, which stays have ended, and which lack a summary.

Recording adds each signed note here. What a note needs at delivery is copied into its record, so delivery only tells
this list of a stay that it has learnt of from the FHIR server.
"""

from collections.abc import Iterable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import digest
from afternote.lifecycle import Event
from afternote.notes import Identity, NoteEvent, PatientEvent
from afternote.policy.visits import has_class, is_stay
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.documents import Ledger, change_ledger
from afternote.store.reviews.evidence import drop_evidence
from afternote.store.transaction import DAY

_SAME_VISIT_SECONDS = 2 * DAY  # a series of appointments may share one visit number
_AFTER_DISCHARGE_SECONDS = 7 * DAY
_LARGEST_VISIT = 24
_MOST_ASSESSMENTS = 4
_MOST_NOTES = 200
_DUE_AT_ONCE = 500


class _Note(Struct, frozen=True, array_like=True, omit_defaults=True):
    key: str
    encounter: str
    written: int
    day: int  # when it was listed
    group: str = ""  # shared by the notes of one set; a note of a stay has none
    summary: bool = False
    assessment: bool = False


class _Stay(Struct, frozen=True, array_like=True, omit_defaults=True):
    day: int
    discharged: int = 0
    stand_in: str = ""


_decode = msgspec.msgpack.Decoder(tuple[list[_Note], dict[str, _Stay]]).decode


class Visits:
    """One patient's list. Each method stores what it changes."""

    def __init__(self, ledger: Ledger, key: str) -> None:
        self._ledger, self._key = ledger, key
        self._now = int(redis_now(ledger.transaction.redis))
        self._today = self._now // DAY
        packed = ledger.transaction.read(key)
        notes, stays = _decode(packed) if packed else ([], {})
        oldest = self._today - ledger.settings.history_days
        self._notes = [note for note in notes if note.day >= oldest]
        self._stays = {name: stay for name, stay in stays.items() if stay.day >= oldest}

    def is_in_stay(self, note: NoteEvent) -> bool:
        """Whether a note with no patient class is of a stay, or one with another class is of a stay that goes on."""
        name = _name(note.encounter)
        if not (stay := self._stays.get(name)) or not has_class(note.visit):
            return stay is not None
        ended = stay.discharged or any(each.summary and each.encounter == name for each in self._notes)
        return not ended and (self._today - stay.day) * DAY <= _SAME_VISIT_SECONDS

    def has_others(self, key: str, encounter: Identity) -> bool:
        return any(each.encounter == _name(encounter) and each.group and each.key != key for each in self._notes)

    def awaits_summary(self, key: str) -> bool:
        """Whether the note is listed, and no summary of its visit is."""
        encounters = {each.encounter for each in self._notes if each.key == key}
        return bool(encounters) and not any(each.summary and each.encounter in encounters for each in self._notes)

    def remove(self, key: str) -> None:
        """Take out a note that is withdrawn, or has moved to another patient."""
        self._notes = [each for each in self._notes if each.key != key]
        if (record := self._ledger.record(key)).visit:
            self._ledger.store_record(key, replace(record, visit=""))
        self.settle()

    def add(self, key: str, text: Event) -> None:
        assert text.analysis
        note = text.note
        dated = note.written or note.version
        written = min(int(dated.timestamp()), self._now) if dated else self._now
        listed = _Note(key, _name(note.encounter), written, self._today, "", note.discharge_summary)
        listed = replace(listed, assessment=text.analysis.assessment)
        if is_stay(note.visit):
            self._touch_stay(listed.encounter)
        before = next((each for each in self._notes if each.key == key), None)
        self._notes = [each for each in self._notes if each is not before]
        if listed.encounter and (listed.summary or not is_stay(note.visit)):
            same = before and (before.encounter, before.summary) == (listed.encounter, listed.summary) and before.group
            listed = replace(listed, group=same or self._join(listed))
        if not listed.group and (record := self._ledger.record(key)).visit:
            self._ledger.store_record(key, replace(record, visit=""))
        if listed.group or listed.summary or text.analysis.links:
            self._notes.append(listed)
        if listed.summary:
            self._drop_evidence(each for each in self._notes if each.encounter == listed.encounter and not each.group)
        self.settle()

    def learn_stay(self, encounter: Identity) -> None:
        if _name(encounter) not in self._stays:
            self._touch_stay(_name(encounter))
            self.settle()

    def cancel_stay(self, encounter: Identity) -> None:
        """End the stay at once, since no summary will come. The last of its waiting notes stands in for one."""
        name = _name(encounter)
        if name in self._stays and not self._stays[name].discharged:
            self._stays[name] = replace(self._stays[name], discharged=self._now)
            if not any(each.encounter == name and not each.group for each in self._notes):
                del self._stays[name]
            self.settle()

    def discharge(self, event: PatientEvent) -> None:
        name = _name(event.encounter)
        if name not in self._stays and self._stays and (not name or "" in self._stays):
            name = "" if name else list(self._stays)[-1]  # the notes give a visit number and ADT none, or the reverse
        if name in self._stays or is_stay(event.visit):
            moment = min(int(event.time.timestamp()), self._now) if event.time else self._now
            stay = self._touch_stay(name)
            self._stays[name] = replace(stay, discharged=max(1, moment) if event.kind == "discharge" else 0)
            self.settle()

    def take_over(self, key: str) -> None:
        """Add the visits of a patient who was merged into this one."""
        if key != self._key and self._ledger.transaction.read(key):
            other = Visits(self._ledger, key)
            self._notes, self._stays = other._notes + self._notes, other._stays | self._stays
            self._ledger.transaction.write(key, b"", None)
            self.settle()

    def settle(self) -> None:
        """Give each stay whose summary is overdue a stand-in, take it back if the summary has come, and store."""
        wait = int(self._ledger.settings.summary_wait_hours * 3600)
        for name, stay in self._stays.items():
            assessments = self._assessments(name, stay)
            overdue = stay.discharged and stay.discharged + wait <= self._now
            if stay.discharged and not overdue:
                self._ledger.transaction.run("ZADD", keys.DISCHARGES, "LT", stay.discharged + wait, self._key)
            self._choose_stand_in(name, self._stand_in(name, assessments) if overdue else "")
            spare = [each for each in assessments[_MOST_ASSESSMENTS:] if not each.group]
            self._notes = [each for each in self._notes if each not in spare]
            self._drop_evidence(spare)
        notes, transaction = self._notes[-_MOST_NOTES:], self._ledger.transaction
        packed = msgspec.msgpack.encode((notes, self._stays)) if notes or self._stays else b""
        if packed != transaction.read(self._key):
            transaction.write(self._key, packed, self._ledger.settings.history_days)

    def _drop_evidence(self, notes: Iterable[_Note]) -> None:
        for each in notes:
            if not each.summary:
                drop_evidence(self._ledger.transaction, each.key)

    def _touch_stay(self, name: str) -> _Stay:
        self._stays[name] = replace(self._stays.pop(name, _Stay(0)), day=self._today)
        return self._stays[name]

    def _join(self, new: _Note) -> str:
        """The group that the note falls into. A summary gathers the whole visit, such as its emergency notes."""
        visit = [each for each in self._notes if each.encounter == new.encounter and each.group]
        near = [each for each in visit if _belong_together(each, new, self._first_of(each.group))]
        group = next((each.group for each in sorted(near, key=lambda each: not each.summary)), "")
        members = near if new.summary else [each for each in visit if each.group == group]
        if not group or len(members) >= _LARGEST_VISIT:
            group, members = digest(self._key, new.encounter, new.key, new.written, size=6), []
        self._notes = [replace(each, group=group) if each in members else each for each in self._notes]
        together = [*(each.key for each in members), new.key]
        self._ledger.fetch(together)
        for key in together:
            record = self._ledger.record(key)
            if record.document:
                others = (other for other in together if other != key)
                related = tuple(dict.fromkeys((*record.related, *others)))
                if (after := replace(record, visit=group if members else "", related=related)) != record:
                    self._ledger.store_record(key, after)
        return group

    def _first_of(self, group: str) -> _Note:
        return next(each for each in self._notes if each.group == group)

    def _assessments(self, name: str, stay: _Stay) -> list[_Note]:
        """The stay's notes that might stand in for its summary, best first."""
        until = stay.discharged + DAY if stay.discharged else self._now
        notes = (each for each in self._notes if each.encounter == name and not each.summary and each.written <= until)
        return sorted(notes, key=lambda each: (each.assessment, each.written), reverse=True)

    def _stand_in(self, name: str, assessments: list[_Note]) -> str:
        last = next((each for each in assessments if self._is_of_stay(each)), None)
        for each in self._notes if last else ():
            # Where a visit number is missing, only the date says whether a summary is this stay's.
            recent = last and each.written >= last.written - _SAME_VISIT_SECONDS
            ours = each.encounter == name if each.encounter and name else recent
            if each.summary and ours and self._ledger.text(each.key):
                return ""
        return last.key if last else ""

    def _is_of_stay(self, listed: _Note) -> bool:
        text = self._ledger.text(listed.key)
        if not (text and text.analysis and text.analysis.links) or _name(text.note.encounter) != listed.encounter:
            return False
        return is_stay(text.note.visit) or not has_class(text.note.visit)

    def _choose_stand_in(self, name: str, key: str) -> None:
        stay = self._stays[name]
        if key != stay.stand_in:
            self._stays[name] = replace(stay, stand_in=key)
            for each in filter(None, (stay.stand_in, key)):
                if (record := self._ledger.record(each)).document:
                    self._ledger.store_record(each, replace(record, stands_in=each == key))
                    self._ledger.requeue(each)


@redis_errors()
def settle_discharges(redis: Redis, settings: Settings) -> None:
    """Choose a stand-in for each stay whose discharge summary is overdue. The schedule calls this."""
    for key in redis.zrangebyscore(keys.DISCHARGES, "-inf", int(redis_now(redis)), 0, _DUE_AT_ONCE):
        change_ledger(redis, settings, partial(_settle_due, key.decode()))


def _settle_due(key: str, ledger: Ledger) -> None:
    ledger.transaction.run("ZREM", keys.DISCHARGES, key)
    Visits(ledger, key).settle()


def _belong_together(listed: _Note, new: _Note, first: _Note) -> bool:
    if listed.summary or new.summary:
        summary, other = (listed, new) if listed.summary else (new, listed)
        return other.written <= summary.written + _AFTER_DISCHARGE_SECONDS
    return abs(first.written - new.written) <= _SAME_VISIT_SECONDS


def _name(encounter: Identity | None) -> str:
    """A short digest of the visit's id, without its authority, which senders give in different ways."""
    name = encounter and (encounter.server_id or encounter.reference or encounter.value)
    return digest(name, size=3) if name else ""
