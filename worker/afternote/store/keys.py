"""Every key that Afternote keeps in Redis. docs/storage.md describes them."""

from functools import lru_cache

from afternote.digests import CACHED_KEYS, digest
from afternote.notes import DocumentId

GROUP = "afternote"
WAITING = "waiting"  # the consumer that holds entries which were handed back
BACKFILL_ENTRY = "backfill:"  # before the id of a backfilled entry, since two streams may use the same id

FORMAT = "afternote:format"
INBOX = "afternote:inbox"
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
SHAPES = "afternote:shapes"
FOLDED_PERIODS = "afternote:folded"
SOURCE_NAMES = "afternote:source-names"
NAMESPACES = "afternote:namespaces:"
DISCHARGES = "afternote:discharges"

LINKS = "afternote:links"
ATTRIBUTES = "afternote:attributes"
GENERATIONS = "afternote:generations"
COUNTING = "afternote:counting"
LINES = "afternote:lines"
SNAPSHOT = "afternote:snapshot"
LAST_REFRESH = "afternote:last-refresh"

LEASE = "afternote:lease:"
RECORD = "afternote:doc:"
CONTENTS = "afternote:note:"
ACTIVE_PAGES = "afternote:pages:"
PATIENT = "afternote:patient:"
ARCHIVE = "afternote:archive:"
FOLDED = "afternote:folded:"
PERSON = "afternote:person:"
VISITS = "afternote:visits:"
HISTORY_INDEX = "afternote:history:"
RESULTS_OF = "afternote:results:"
TROUBLE = "afternote:trouble:"
LAST_SUCCESS = "afternote:last-success:"
OBSTACLE = "afternote:obstacle:"
MINUTE = "afternote:minute:"
DEPTH = "afternote:waiting:"
COUNTED = "afternote:counted:"
COUNTS = "afternote:counts:"
CELERY = "afternote:celery:"


@lru_cache(CACHED_KEYS)
def document_key(document: DocumentId) -> str:
    return digest(document.source, document.value, document.namespace)
