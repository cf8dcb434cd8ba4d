"""A document's record and events in few bytes. What the library says of a link is stored once, under its digest."""

import zlib
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.digests import digest
from afternote.lifecycle import Event, Record
from afternote.links import Hold, Link, Page, Relation, Status
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.transaction import Transaction

# Part of the stored format. Packed values count back from a dictionary's end, so it may grow only at its start.
_EVENT_DICTIONARY = (
    b"\xa5visit\xadpatient_class\xa9inpatient\xaaoutpatient\xaaclass_code\xa4unit\xa6signer\xa9name_keys\xaaassessment\xc3"
    b"\xa8possible\xa7planned\xa7ordered\xa7started\xa7changed\xa9continued\xa4done\xa9diagnosed\xa0\x90\xc2\x98\xac"
    b"\xc2\xa0\xa0\xa7synonym\xa5brand\xa4kind\xc2\xa0\xa0\xa0\x90\xc2\x98\xac\xa8software\xa50.2.0\xa5model\xac"
    b"\x91\x92\x96\xcf\x00\x06\x00\x92\xcf\x00\x00\x01\xde\x00\x0b\xa7outcome\xa9processed\xaamessage_id\xd9$"
    b"\xa8document\x83\xa6source\xa4fhir\xa5value\xd9$\xa9namespace\xb1DocumentReference\xa7version\xd6\xff"
    b"\xa7written\xd6\xff\xa7patient\x84\xa9reference\xd9,Patient/\xa9server_id\xd9$\xa6system\xafurn:oid:2."
    b"\xa9encounter\x82\xa9reference\xd9.Encounter/\xa5about\x84\xa9reference\xd96DocumentReference/"
    b"\xacdemographics\x80\xa9note_type\xa711506-3\xa6signed\xc3\x85\xa5links\x90\xaaattributes\x90\xa8versions\x84"
    b"\xa8software\xa50.1.0\xa5model\xac\xa7library\xb1full-\xabfrequencies\xb3202\xa3age\xcb@"
    b"\x00\x00\x00\x00\x00\xa3sex\xa4male\xc4\x00\x00\x00\x00\x00\x00\xa3sex\xa6female\xc4\x00\xc2\xa0\x94\xac"
    b"http://terminology.hl7.org/CodeSystem/v3-Confidentiality\xafsecurity_labels\xabstatus_only\xa6report\xc3"
    b"\xa9reference\xa9server_idDocumentReference/Encounter/Patient/urn:oid:2.16.840.1.113883.https://http://"
    b"\xa7outcome\xa9processed\xaamessage_id\xa8document\x83\xa6source\xa5value\xa9namespace\xa7version\xa7written"
    b"\xa7patient\x83\xa5value\xa6system\xa9authority\xa9encounter\xa5about\xacdemographics\x82\xaabirth_date"
    b"\xa3sex\xa6female\xa8language\xa9note_type\xa6signed\xc3\xa5links\x90\xaaattributes\x90\xa8versions\x84"
    b"\xa8software\xa5model\xa7library\xabfrequencies\xa3age\xcbYour note mentions , which means "
)
_RECORD_DICTIONARY = (
    b"\x00\x00\xa0\x00\xc2\xc2\x90\x00\xc0\xa0\xc0\x90\xa0\x90\x90\xa0\xc2\xc2\xc2"
    b"\xdc\x00\x10\xc0\x01\x00\xc0\x94\xa0\x90\x00\xc2\x90\xa0\x00\x00\xa0\x00\xc2\xc2\x91\xb0"
    b"\xdc\x00\x10\x83\xa6source\xa4fhir\xa5value\xd9$\xa9namespace\xb1DocumentReference\x01\x02\x94\xcf\x00\x06"
    b"\xb4CommunicationRequest\xc2\x81\xa9reference\xd9,Patient/\x00\x00\xa0\x00\xc2\xc2\x90\x00\xc0"
    b"\xb1DocumentReference\xa9authority\xa9server_id\xa9reference\xd9,Patient/http://urn:oid:2.16.840.1.113883."
    b"\x83\xa6source\xa4fhir\xa5value\xa9namespace\xa0\x01\x02\x94\xcf\x00\x06\xb4CommunicationRequest\xc2\x82\xa5value"
    b"\xa6system\xa0\x90\x00\x00\x00\xa0\x00\xc2\xc2\x90\x00\xc0"
)
DAMAGE = (msgspec.DecodeError, zlib.error)
_WINDOW_BITS = -11
_CACHED_LINKS = 20_000


class _Mention(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The part of a link that differs from note to note. Its fields after the first are named as in `Link`."""

    link: str
    mention: str
    long_known: bool = False
    why: str = ""
    status: Status = Status.UNSTATED
    relation: Relation = Relation.NONE
    holds: tuple[Hold, ...] = ()
    everyday_use: bool = False


def _per_note(source: Link | _Mention) -> dict[str, Any]:
    return {name: getattr(source, name) for name in _Mention.__struct_fields__[1:]}


_NO_MENTION = _per_note(_Mention("", "")) | {"score": 0, "excerpt": None}


_events = msgspec.msgpack.Decoder(list[tuple[Event, list[_Mention]]])
_records = msgspec.msgpack.Decoder(Record)
_links: dict[str, Link] = {}


def pack_record(record: Record) -> bytes:
    return deflate(record, _RECORD_DICTIONARY) if record != Record() else b""


def unpack_record(packed: bytes) -> Record:
    return _records.decode(inflate(packed, _RECORD_DICTIONARY)) if packed else Record()


def pack(transaction: Transaction, events: tuple[Event, ...]) -> bytes:
    if not events:
        return b""
    rows = []
    for event in events:
        links = event.analysis.links if event.analysis else ()
        mentions = []
        for link in links:
            mentions.append(_Mention(keep_link(transaction, link), **_per_note(link)))
        rows.append((_with_links(event, ()), mentions))
    return deflate(rows, _EVENT_DICTIONARY)


def keep_link(transaction: Transaction, link: Link) -> str:
    """Store what the library says of a link, and return the name under which it is kept."""
    name, packed = _shared_part(replace(link, **_NO_MENTION))
    transaction.run_once("HSETNX", keys.LINKS, name, packed)
    return name


@redis_errors()
def kept_pages(redis: Redis) -> list[Page]:
    """Every English page that a note has been linked to."""
    return [msgspec.msgpack.decode(packed, type=Link).page for _, packed in redis.hscan_iter(keys.LINKS, count=2000)]


def unpack(redis: Redis, packed: bytes) -> tuple[Event, ...]:
    if not packed:
        return ()
    rows = _events.decode(inflate(packed, _EVENT_DICTIONARY))
    return tuple(_with_links(event, tuple(_link(redis, each) for each in mentions)) for event, mentions in rows)


def deflate(value: object, dictionary: bytes) -> bytes:
    compressor = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=4, zdict=dictionary)
    return compressor.compress(msgspec.msgpack.encode(value)) + compressor.flush()


def inflate(packed: bytes, dictionary: bytes) -> bytes:
    return zlib.decompressobj(_WINDOW_BITS, dictionary).decompress(packed)


def _with_links(event: Event, links: tuple[Link, ...]) -> Event:
    return replace(event, analysis=replace(event.analysis, links=links)) if event.analysis else event


@lru_cache(_CACHED_LINKS)
def _shared_part(link: Link) -> tuple[str, bytes]:
    packed = msgspec.msgpack.encode(link)
    return digest(packed, size=9), packed


def _link(redis: Redis, mention: _Mention) -> Link:
    if (link := _links.get(mention.link)) is None:
        if len(_links) >= _CACHED_LINKS:
            _links.clear()
        with redis_errors():
            link = _links[mention.link] = msgspec.msgpack.decode(redis.hget(keys.LINKS, mention.link) or b"", type=Link)
    return replace(link, **_per_note(mention))
