# For `promtool test rules`. Each check lists every alert that is firing, so a case also shows that no other does.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: a healthy fleet with a roll, a busy spell and one failed write is quiet
    interval: 1m
    input_series:
      - &leader {series: 'flux_sharder_shards_wanted{pod="a"}', values: 2x90}
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard0"}', values: 1x9 0x2 1x70}
      - {series: 'flux_sharder_shard_accepting{pod="a", shard="shard0"}', values: 1x9 0x4 1x70}
      - {series: 'flux_sharder_key_without_controller{pod="a", shard="shard0"}', values: 0x9 30x2 0x70}
      - {series: 'flux_sharder_shard_saturated{pod="a", shard="shard0"}', values: 1x90}
      - {series: 'flux_sharder_shard_waiting{pod="a", shard="shard0"}', values: 4x10 0x70}
      - {series: 'flux_sharder_moves_failed_total{pod="a"}', values: 0x4 1x80}
      - {series: 'flux_sharder_plans_total{pod="a"}', values: 0+1x90}
      - {series: 'flux_sharder_main_overlap{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_blocked{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_pool_fallback{pod="a", pool="default"}', values: 0x90}
      - {series: 'flux_sharder_pool_rollout_halted{pod="a", pool="default"}', values: 0x90}
      - {series: 'flux_sharder_paused{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_main_ready{pod="a"}', values: 1x9 0x2 1x70}
      - {series: 'flux_sharder_writes_failing{pod="a"}', values: 0x9 1x2 0x70}
    promql_expr_test:
      - {eval_time: 12m, expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 21m, expr: *firing, exp_samples: []}
      - {eval_time: 80m, expr: *firing, exp_samples: []}

  - name: an overlap pages once, although it also blocks
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_main_overlap{pod="a"}', values: 1x30}
      - {series: 'flux_sharder_blocked{pod="a"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderMainOverlap", severity="critical"}', value: 1}

  - name: any other block is a warning
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_main_overlap{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_blocked{pod="a"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderBlocked", severity="warning"}', value: 1}

  - name: releases without a controller page, through a change of leader
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_key_without_controller{pod="a", shard="shard0"}', values: 3x2 stale}
      - {series: 'flux_sharder_key_without_controller{pod="b", shard="shard0"}', values: _x3 3x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderReleasesWithoutController", severity="critical", shard="shard0"}', value: 1}

  - name: a fallback pages
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_pool_fallback{pod="a", pool="default"}', values: 0 1x5 0x5}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderFallback", severity="critical", pool="default"}', value: 1}
      - {eval_time: 8m, expr: *firing, exp_samples: []}

  - name: a standby's counters are no sign of a leader
    interval: 1m
    input_series:
      - {series: 'flux_sharder_shards_wanted{pod="a"}', values: 2x4 stale}
      - {series: 'flux_sharder_plans_total{pod="b"}', values: 0x30}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderNoLeader", severity="warning"}', value: 1}

  - name: a dead shard is named, and by one alert
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard0"}', values: 1x90}
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard1"}', values: 0x90}
      - {series: 'flux_sharder_shard_accepting{pod="a", shard="shard1"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderShardDead", severity="warning", shard="shard1"}', value: 1}

  - name: a live shard that gets no work is named
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard1"}', values: 1x90}
      - {series: 'flux_sharder_shard_accepting{pod="a", shard="shard1"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 59m, expr: *firing, exp_samples: []}
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderShardTakesNoWork", severity="info", shard="shard1"}', value: 1}

  - name: saturation counts where releases wait
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_shard_saturated{pod="a", shard="shard0"}', values: 0x30}
      - {series: 'flux_sharder_shard_waiting{pod="a", shard="shard0"}', values: 2x30}
      - {series: 'flux_sharder_shard_saturated{pod="a", shard="shard1"}', values: 1x30}
      - {series: 'flux_sharder_shard_waiting{pod="a", shard="shard1"}', values: 2x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderShardSaturated", severity="warning", shard="shard1"}', value: 1}

  - name: a halted rollout
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_pool_rollout_halted{pod="a", pool="default"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderRolloutHalted", severity="warning", pool="default"}', value: 1}

  - name: a quarantined release is named
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_quarantined_release{pod="a", shard="shard1", release="team/app"}', values: 1x5 stale}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderReleaseQuarantined", severity="warning", shard="shard1", release="team/app"}', value: 1}
      - {eval_time: 7m, expr: *firing, exp_samples: []}

  - name: a write that fails at every retry
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_moves_failed_total{pod="a"}', values: 0+1x30 30x30}
      - {series: 'flux_sharder_moves_failed_total{pod="b"}', values: 0x60}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderMovesFailing", severity="warning"}', value: 1}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: a shard whose metrics are out of reach
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_cannot_ask{pod="a", shard="shard1"}', values: 1x30}
      - {series: 'flux_sharder_cannot_ask{pod="a", shard="main"}', values: 0x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderCannotAsk", severity="warning", shard="shard1"}', value: 1}

  - name: pools that are open, and one that was entered
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_pools_unprotected{pod="a"}', values: 1x10}
      - {series: 'flux_sharder_kustomize_pools_unprotected{pod="a"}', values: 0x10}
      - {series: 'flux_sharder_kustomize_pin_in_other_pool{pod="a", shard="data-shard0", tenant="shop"}', values: 1x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderPoolsUnprotected", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderPinInOtherPool", severity="critical", kind="Kustomization", shard="data-shard0", tenant="shop"}', value: 1}

  - name: a pause that was forgotten
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_paused{pod="a"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 59m, expr: *firing, exp_samples: []}
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderPausedTooLong", severity="warning"}', value: 1}

  - name: a watch that keeps failing pages
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_watches_failing{pod="a"}', values: 1x20 0x10}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderWatchesFailing", severity="critical"}', value: 1}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: a loop that is stuck pages
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_stalled{pod="a"}', values: 1x20 0x10}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderStalled", severity="critical"}', value: 1}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: writes that keep being refused
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_writes_failing{pod="a"}', values: 2x20 0x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderWritesFailing", severity="warning"}', value: 1}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: a main controller that does not work
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_main_ready{pod="a"}', values: 0x20 1x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderMainNotReady", severity="warning"}', value: 1}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: an operator for Kustomizations alone has a leader
    interval: 1m
    input_series:
      - &kustomizeLeader {series: 'flux_sharder_kustomize_shards_wanted{pod="a"}', values: 2x90}
      - {series: 'flux_sharder_kustomize_plans_total{pod="a"}', values: 0+1x30}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: a leader for releases does not hide that Kustomizations have none
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_plans_total{pod="a"}', values: 0+1x30}
      - {series: 'flux_sharder_kustomize_plans_total{pod="a"}', values: 0x30}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderNoLeader", severity="warning"}', value: 1}

  - name: nor the other way round
    interval: 1m
    input_series:
      - *kustomizeLeader
      - {series: 'flux_sharder_plans_total{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_plans_total{pod="a"}', values: 0+1x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderNoLeader", severity="warning"}', value: 1}

  - name: with no leader for either kind the alert fires once
    interval: 1m
    input_series:
      - {series: 'flux_sharder_plans_total{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_plans_total{pod="a"}', values: 0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderNoLeader", severity="warning"}', value: 1}

  - name: an operator that is not scraped has no leader
    interval: 1m
    input_series:
      - {series: 'flux_sharder_unrelated{pod="a"}', values: 0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderNoLeader", severity="warning"}', value: 1}

  - name: the operator's own troubles fire once for two kinds
    interval: 1m
    input_series:
      - *leader
      - *kustomizeLeader
      - {series: 'flux_sharder_paused{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_paused{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_watches_failing{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_watches_failing{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_stalled{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_stalled{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_writes_failing{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_writes_failing{pod="a"}', values: 1x90}
    promql_expr_test:
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderPausedTooLong", severity="warning"}', value: 1}
          - {labels: '{alertname="FluxSharderWatchesFailing", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderStalled", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderWritesFailing", severity="warning"}', value: 1}

  - name: they also fire when only the loop for Kustomizations has them
    interval: 1m
    input_series:
      - *leader
      - *kustomizeLeader
      - {series: 'flux_sharder_paused{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_paused{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_watches_failing{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_watches_failing{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_stalled{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_stalled{pod="a"}', values: 1x90}
      - {series: 'flux_sharder_writes_failing{pod="a"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_writes_failing{pod="a"}', values: 1x90}
    promql_expr_test:
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderPausedTooLong", severity="warning"}', value: 1}
          - {labels: '{alertname="FluxSharderWatchesFailing", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderStalled", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderWritesFailing", severity="warning"}', value: 1}

  - name: shards of two kinds with one key are told apart
    interval: 1m
    input_series:
      - *leader
      - *kustomizeLeader
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard0"}', values: 1x90}
      - {series: 'flux_sharder_shard_accepting{pod="a", shard="shard0"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_shard_alive{pod="a", shard="shard0"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_shard_accepting{pod="a", shard="shard0"}', values: 0x90}
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard1"}', values: 0x90}
      - {series: 'flux_sharder_kustomize_shard_alive{pod="a", shard="shard1"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_shard_accepting{pod="a", shard="shard1"}', values: 0x90}
      - {series: 'flux_sharder_shard_saturated{pod="a", shard="shard0"}', values: 1x90}
      - {series: 'flux_sharder_kustomize_shard_waiting{pod="a", shard="shard0"}', values: 2x90}
    promql_expr_test:
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderShardDead", severity="warning", kind="Kustomization", shard="shard0"}', value: 1}
          - {labels: '{alertname="FluxSharderShardDead", severity="warning", shard="shard1"}', value: 1}
          - {labels: '{alertname="FluxSharderShardTakesNoWork", severity="info", kind="Kustomization", shard="shard1"}', value: 1}

  - name: one kind's overlap does not hide the other's block
    interval: 1m
    input_series:
      - *leader
      - *kustomizeLeader
      - {series: 'flux_sharder_main_overlap{pod="a"}', values: 1x30}
      - {series: 'flux_sharder_blocked{pod="a"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_main_overlap{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_blocked{pod="a"}', values: 1x30}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderMainOverlap", severity="critical"}', value: 1}
          - {labels: '{alertname="FluxSharderBlocked", severity="warning", kind="Kustomization"}', value: 1}

  - name: the troubles of Kustomizations are not told as those of releases
    interval: 1m
    input_series:
      - *leader
      - *kustomizeLeader
      - {series: 'flux_sharder_kustomize_main_overlap{pod="a"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_blocked{pod="a"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_key_without_controller{pod="a", shard="shard0"}', values: 3x30}
      - {series: 'flux_sharder_kustomize_pool_fallback{pod="a", pool="default"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_main_ready{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_shard_waiting{pod="a", shard="shard0"}', values: 2x30}
      - {series: 'flux_sharder_kustomize_shard_saturated{pod="a", shard="shard0"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_pool_rollout_halted{pod="a", pool="data"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_pool_shards_accepting{pod="a", pool="data"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_pool_shards_wanted{pod="a", pool="data"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_quarantined_kustomization{pod="a", shard="shard0", kustomization="team/app"}', values: 1x30}
      - {series: 'flux_sharder_kustomize_moves_failed_total{pod="a"}', values: 0+1x30}
      - {series: 'flux_sharder_moves_failed_total{pod="a"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_cannot_ask{pod="a", shard="shard0"}', values: 1x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderMainOverlap", severity="critical", kind="Kustomization"}', value: 1}
          - {labels: '{alertname="FluxSharderKustomizationsWithoutController", severity="critical", shard="shard0"}', value: 1}
          - {labels: '{alertname="FluxSharderFallback", severity="critical", kind="Kustomization", pool="default"}', value: 1}
          - {labels: '{alertname="FluxSharderMainNotReady", severity="warning", kind="Kustomization"}', value: 1}
          - {labels: '{alertname="FluxSharderShardSaturated", severity="warning", kind="Kustomization", shard="shard0"}', value: 1}
          - {labels: '{alertname="FluxSharderRolloutHalted", severity="warning", kind="Kustomization", pool="data"}', value: 1}
          - {labels: '{alertname="FluxSharderPoolTakesNoWork", severity="warning", kind="Kustomization", pool="data"}', value: 1}
          - {labels: '{alertname="FluxSharderKustomizationQuarantined", severity="warning", shard="shard0", kustomization="team/app"}', value: 1}
          - {labels: '{alertname="FluxSharderMovesFailing", severity="warning", kind="Kustomization"}', value: 1}
          - {labels: '{alertname="FluxSharderCannotAsk", severity="warning", kind="Kustomization", shard="shard0"}', value: 1}

  - name: a named pool without a working shard is told once, unless it is meant to have none
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_pool_shards_accepting{pod="a", pool="default"}', values: 0x30}
      - {series: 'flux_sharder_pool_shards_accepting{pod="a", pool="data"}', values: 0x30}
      - {series: 'flux_sharder_pool_shards_accepting{pod="a", pool="lenient"}', values: 0x30}
      - {series: 'flux_sharder_pool_shards_accepting{pod="a", pool="emptied"}', values: 0x30}
      - {series: 'flux_sharder_pool_shards_wanted{pod="a", pool="default"}', values: 2x30}
      - {series: 'flux_sharder_pool_shards_wanted{pod="a", pool="data"}', values: 2x30}
      - {series: 'flux_sharder_pool_shards_wanted{pod="a", pool="lenient"}', values: 2x30}
      - {series: 'flux_sharder_pool_shards_wanted{pod="a", pool="emptied"}', values: 0x30}
      - {series: 'flux_sharder_pool_fallback{pod="a", pool="data"}', values: 0x30}
      - {series: 'flux_sharder_pool_fallback{pod="a", pool="lenient"}', values: 1x30}
      - {series: 'flux_sharder_fallback{pod="a"}', values: 1x30}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderFallback", severity="critical", pool="lenient"}', value: 1}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderFallback", severity="critical", pool="lenient"}', value: 1}
          - {labels: '{alertname="FluxSharderPoolTakesNoWork", severity="warning", pool="data"}', value: 1}

  - name: the text of an alert names the Deployment of either kind
    interval: 1m
    input_series:
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard0"}', values: 0x30}
      - {series: 'flux_sharder_kustomize_shard_alive{pod="a", shard="data-shard0"}', values: 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: FluxSharderShardDead
        exp_alerts:
          - exp_labels: {severity: warning, shard: shard0}
            exp_annotations:
              summary: helm-controller-shard0 does not hold its Lease.
              description: flux-sharder status gives the cause, or the command that shows it.
              runbook: docs/troubleshooting.md#fluxshardersharddead
          - exp_labels: {severity: warning, shard: data-shard0, kind: Kustomization}
            exp_annotations:
              summary: kustomize-controller-data-shard0 does not hold its Lease.
              description: flux-sharder status gives the cause, or the command that shows it.
              runbook: docs/troubleshooting.md#fluxshardersharddead

  - name: a shard that is down now and then still counts as taking no work
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_shard_alive{pod="a", shard="shard1"}', values: 1x20 0x2 1x20 0x2 1x40}
      - {series: 'flux_sharder_shard_accepting{pod="a", shard="shard1"}', values: 0x90}
    promql_expr_test:
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderShardTakesNoWork", severity="info", shard="shard1"}', value: 1}

  - name: changes that are ignored again after each restart
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_ignored_releases{pod="a", shard="shard0"}', values: 2 2 0 2 2 0 2 2 0}
      - {series: 'flux_sharder_ignored_releases{pod="a", shard="main"}', values: 9 9 0x7}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderChangesIgnored", severity="warning", shard="shard0"}', value: 1}

  - name: a worker of source-controller that hangs, and a kill for want of memory
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{pod="a", controller="source-controller", kind="GitRepository"}', values: 0+60x30}
      - {series: 'flux_sharder_source_out_of_memory{pod="a", controller="source-controller"}', values: 0x15 1x10}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderSourceWorkerHangs", severity="warning", controller="source-controller", kind="GitRepository"}', value: 1}
          - {labels: '{alertname="FluxSharderSourcesOutOfMemory", severity="warning", controller="source-controller"}', value: 1}

  - name: a source-controller that is down
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_source_ready{pod="a", controller="source-controller"}', values: 0x15}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderSourcesDown", severity="warning", controller="source-controller"}', value: 1}

  - name: workers that never finish are put down to no tenant that does
    interval: 1m
    input_series:
      - *leader
      - {series: 'flux_sharder_source_waiting{pod="a", controller="source-controller", kind="GitRepository"}', values: 5x15}
      - {series: 'flux_sharder_source_worker_seconds_total{pod="a", kind="GitRepository", tenant="quick"}', values: 0+2x15}
      - {series: 'flux_sharder_source_worker_seconds_total{pod="a", kind="HelmChart", tenant="charts"}', values: 0+60x15}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FluxSharderSourceWorkersHeld", severity="warning", controller="source-controller", kind="GitRepository"}', value: 1}
