# Check with: promtool test rules deploy/prometheus/alerts.test.yml
# docs/operating.md says what to do for each alert.
groups:
  - name: shelfcast
    rules:
      - alert: ShelfcastRoleMissing
        expr: >-
          max by (role) (shelfcast_ready) == 0
          or absent(shelfcast_ready{role="ingest"}) or absent(shelfcast_ready{role="updater"})
          or absent(shelfcast_ready{role="pool"}) or absent(shelfcast_ready{role="sink"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No {{ $labels.role }} process is ready.

      - alert: ShelfcastNoActiveIngest
        expr: max(shelfcast_ingest_active) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Every ingest is on standby. No events are read and no order becomes final.

      - alert: ShelfcastClockBehind
        # The clock moves in steps of 15 minutes.
        expr: time() - max by (shard) (shelfcast_clock_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Shard {{ $labels.shard }} is over 30 minutes behind. Final orders will be late.

      - alert: ShelfcastCutoffMissed
        # Over time, so that it outlasts a restart of the updater.
        expr: time() - max by (shard) (max_over_time(shelfcast_missed_cutoff_timestamp_seconds[1h]) > 0) < 3600
        labels: {severity: page}
        annotations:
          summary: A cutoff on shard {{ $labels.shard }} passed with no final order, or only a late one.

      - alert: ShelfcastRecommendationsStale
        expr: max by (shard) (shelfcast_freshness_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Events wait over a minute to be scored on shard {{ $labels.shard }}.

      - alert: ShelfcastLagGrowing
        expr: >-
          sum by (role) (shelfcast_lag_messages) > 10000
          and sum by (role) (deriv(shelfcast_lag_messages[15m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The {{ $labels.role }} role is falling behind.

      - alert: ShelfcastCheckpointOld
        expr: max by (shard) (shelfcast_checkpoint_age_seconds) > 900
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Shard {{ $labels.shard }} has not saved its state for 15 minutes.

      - alert: ShelfcastDeadLetters
        expr: >-
          sum(increase(shelfcast_dead_letters_total[15m]))
          > 10 + 0.01 * sum(increase(shelfcast_ingest_messages_total[15m]))
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Over 1% of events are refused.

      - alert: ShelfcastSinkFailing
        expr: sum(increase(shelfcast_sink_failures_total[5m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Inserts into ClickHouse fail. Orders still flow on Kafka; reports are stale.

      - alert: ShelfcastCoverageLow
        # No upper limit: whole units make slow movers sell at most their P80 on far more days.
        expr: min by (shard) (shelfcast_p80_coverage_ratio) < 0.7
        for: 2d
        labels: {severity: ticket}
        annotations:
          summary: Sales exceed the P80 too often on shard {{ $labels.shard }}.
