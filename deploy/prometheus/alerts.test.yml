rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service, with a standby ingest, raises nothing
    interval: 1m
    input_series:
      - {series: 'shelfcast_ready{role="ingest"}', values: 1x60}
      - {series: 'shelfcast_ready{role="updater"}', values: 1x60}
      - {series: 'shelfcast_ready{role="pool"}', values: 1x60}
      - {series: 'shelfcast_ready{role="sink"}', values: 1x60}
      - {series: 'shelfcast_ingest_active{instance="a"}', values: 1x60}
      - {series: 'shelfcast_ingest_active{instance="b"}', values: 0x60}
      - {series: 'shelfcast_clock_timestamp_seconds{shard="0"}', values: 0x14 900x14 1800x14 2700x15}
      - {series: 'shelfcast_missed_cutoff_timestamp_seconds{shard="0"}', values: 0x60}
      - {series: 'shelfcast_freshness_seconds{shard="0"}', values: 0.2x60}
      - {series: 'shelfcast_lag_messages{role="sink"}', values: 900000-10000x60}
      - {series: 'shelfcast_checkpoint_age_seconds{shard="0"}', values: 55x60}
      - {series: shelfcast_ingest_messages_total, values: 0+10000x60}
      - {series: shelfcast_dead_letters_total, values: 0+20x60}
      - {series: shelfcast_sink_failures_total, values: 0x30 1x29}
      - {series: 'shelfcast_p80_coverage_ratio{shard="0"}', values: 0.81x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 59m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'shelfcast_ready{role="ingest"}', values: 1x60}
      - {series: 'shelfcast_ready{role="updater"}', values: 1x60}
      - {series: 'shelfcast_ready{role="sink"}', values: 0x60}
      - {series: shelfcast_ingest_active, values: 0x60}
      - {series: 'shelfcast_clock_timestamp_seconds{shard="0"}', values: 0x60}
      - {series: 'shelfcast_missed_cutoff_timestamp_seconds{shard="0"}', values: 0x29 1800x9 0x20}
      - {series: 'shelfcast_freshness_seconds{shard="0"}', values: 0+60x60}
      - {series: 'shelfcast_lag_messages{role="sink"}', values: 0+10000x60}
      - {series: 'shelfcast_checkpoint_age_seconds{shard="0"}', values: 0+60x60}
      - {series: shelfcast_ingest_messages_total, values: 0+10000x60}
      - {series: shelfcast_dead_letters_total, values: 0+200x60}
      - {series: shelfcast_sink_failures_total, values: 0+2x60}
      - {series: 'shelfcast_p80_coverage_ratio{shard="0"}', values: 0.6x60}
    promql_expr_test:
      - expr: count by (alertname, alertstate) (ALERTS)
        eval_time: 59m
        exp_samples:
          - {labels: '{alertname="ShelfcastRoleMissing", alertstate="firing"}', value: 2}
          - {labels: '{alertname="ShelfcastNoActiveIngest", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastClockBehind", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastCutoffMissed", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastRecommendationsStale", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastLagGrowing", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastCheckpointOld", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastDeadLetters", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastSinkFailing", alertstate="firing"}', value: 1}
          - {labels: '{alertname="ShelfcastCoverageLow", alertstate="pending"}', value: 1}
