# Every server reports the whole system's figures, so the rules take their maximum, never their sum.
# docs/operations.md says what to do about each alert.
groups:
  - name: afternote
    rules:
      - alert: AfternoteServerDown
        expr: absent(afternote_redis_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No Afternote server answers, so senders are holding their messages."
      - alert: AfternoteRedisDown
        expr: max(afternote_redis_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Afternote cannot reach Redis."
      - alert: AfternoteRefusing
        expr: min(afternote_accepting) == 0 and max(afternote_redis_up) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A listener is refusing messages."
      - alert: AfternoteNoWorkers
        expr: max(afternote_workers - afternote_workers_stalled) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No worker is taking tasks."
      - alert: AfternoteBacklog
        expr: |
          max by (lane) (afternote_oldest_age_seconds{lane!="backfill"})
            > scalar(max(afternote_backlog_limit_seconds))
          unless on () max(afternote_paused) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Notes are waiting too long in the {{ $labels.lane }} lane."
      - alert: AfternotePaused
        expr: max(afternote_paused) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Work has been paused for half an hour."
      - alert: AfternoteFailures
        expr: max(afternote_failed) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} failed messages wait to be replayed."
      - alert: AfternoteAllFailing
        expr: max by (step) (afternote_bad_in_a_row{step!="text"}) >= 5
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Every recent note has gone wrong at the {{ $labels.step }} step."
      - alert: AfternotePoorMatchRate
        expr: min by (source) (afternote_patient_match_rate) < 0.9
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Many notes from {{ $labels.source }} match no patient."
      - alert: AfternoteRemoveByHand
        expr: max(afternote_remove_by_hand) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} resources in patients' charts must be removed or reviewed by hand."
      - alert: AfternoteReviewExpiring
        expr: max(afternote_review_expiring) > 0
        labels: { severity: warning }
        annotations:
          summary: "Held links will soon expire unsent."
      - alert: AfternoteSilentFeed
        expr: |
          max by (source) (afternote_feed_silence_seconds)
            > scalar(max(afternote_feed_silence_limit_seconds))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Source {{ $labels.source }} has gone silent."
      - alert: AfternoteMissedRefresh
        expr: max(afternote_refresh_age_seconds) > 26 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The nightly refresh has not run."
      - alert: AfternoteRedisFilling
        expr: max(afternote_redis_used_bytes / (afternote_redis_limit_bytes > 0)) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Redis is over 80% full, and senders are refused at 90%."
