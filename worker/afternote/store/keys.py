"""Every key that Afternote keeps in Redis. docs/storage.md says how long their data is kept."""

from functools import lru_cache

from afternote.digests import CACHED_KEYS, digest
from afternote.notes import DocumentId

GROUP = "afternote"
WAITING = "waiting"  # the consumer that holds entries which were handed back
BACKFILL_ENTRY = "backfill:"  # before the id of a backfilled entry, since two streams may use the same id

FORMAT = "afternote:format"
INBOX = "afternote:inbox"  # messages as sent: `body`, and optionally `source`
BACKFILL = "afternote:backfill"
OUTBOX = "afternote:outbox"
PAUSED = "afternote:paused"
WORKERS = "afternote:workers"
FIRST_START = "afternote:first-start"
SITE = "afternote:site"
RESTORED = "afternote:restored"

DELIVERY = "afternote:delivery"
DELIVERY_BACKFILL = "afternote:delivery:backfill"
DELIVERY_RETRIES = "afternote:delivery:retries"
DELIVERY_QUEUES = (DELIVERY, DELIVERY_RETRIES, DELIVERY_BACKFILL)
DELIVERY_SINCE = "afternote:delivery:since"
DELIVERY_SIGNAL = "afternote:delivery:signal"
DELIVERING = "afternote:delivery:locks"
FHIR_HOLD_OFF = "afternote:fhir-hold-off"

FAILURES = "afternote:failures"
FAILED_BODIES = "afternote:failures:bodies"
BY_HAND = "afternote:by-hand"
SHADOW = "afternote:shadow"
TOTALS = "afternote:totals"
RESULTS = "afternote:results"
ACTIONS = "afternote:actions"
SOURCES = "afternote:sources"
HISTORY = "afternote:history"
HOOK_POLL = "afternote:hook:poll"

REVIEW_WAITING = "afternote:review:waiting"
REVIEW_ANSWERED = "afternote:review:answered"
REVIEW_AUDIT = "afternote:review:audit"
REVIEW_AUDIT_BLOCKS = "afternote:review:audit:blocks"
REVIEW_DOUBTED = "afternote:review:doubted"
REVIEW_SUBSCRIBERS = "afternote:review:subscribers"
REVIEW_EMAILING = "afternote:review:emailing"
REVIEW_EMAILED = "afternote:review:emailed:"
REVIEW_SIGNER = "afternote:review:signer:"
REVIEW_EVIDENCE = "afternote:review:evidence:"
REVIEWS = "afternote:reviews:"
REPORT = "afternote:report:"

EXPIRY_CLOCK = "afternote:expiry-clock"
SHAPES = "afternote:shapes"  # like LINKS and ATTRIBUTES, a table that records share, kept for good
FOLDED_PERIODS = "afternote:folded"
SOURCE_NAMES = "afternote:source-names"
NAMESPACES = "afternote:namespaces:"
DISCHARGES = "afternote:discharges"

LINKS = "afternote:links"
ATTRIBUTES = "afternote:attributes"
GENERATIONS = "afternote:generations"
COUNTING = "afternote:counting"
LINES = "afternote:lines"  # a keyed digest of each line of a sample of notes, and the key
SNAPSHOT = "afternote:snapshot"
LAST_REFRESH = "afternote:last-refresh"

LEASE = "afternote:lease:"
RECORD = "afternote:doc:"  # a document's version and what was written, until it is archived
CONTENTS = "afternote:note:"  # a document's header and links, and those of its drafts
ACTIVE_PAGES = "afternote:pages:"
PATIENT = "afternote:patient:"  # the index for erasure
ARCHIVE = "afternote:archive:"  # records whose CONTENTS have expired, packed about 40 to a key
FOLDED = "afternote:folded:"  # the attributes of archived notes, as totals for each 30 days
PERSON = "afternote:person:"  # a death, or the numbers that were merged
VISITS = "afternote:visits:"
HISTORY_INDEX = "afternote:history:"
RESULTS_OF = "afternote:results:"
TROUBLE = "afternote:trouble:"
LAST_SUCCESS = "afternote:last-success:"
OBSTACLE = "afternote:obstacle:"
MINUTE = "afternote:minute:"
DEPTH = "afternote:waiting:"
COUNTED = "afternote:counted:"  # a document's attributes, as numbers
COUNTS = "afternote:counts:"  # document frequencies, replaced by each refresh
CELERY = "afternote:celery:"


@lru_cache(CACHED_KEYS)
def document_key(document: DocumentId) -> str:
    return digest(document.source, document.value, document.namespace)
