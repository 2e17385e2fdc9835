# For `promtool test rules`. These are the operator's series as they were scraped every 30 s in real pods:
# every series that a rule names, unchanged but for rounding.
#
# The recording lasts 15 minutes. The install was a standard one with five shards of helm-controller, two of them in the
# pool production, and two shards of kustomize-controller. From the second minute on, these went wrong together:
#
#   - Five upgrades of the namespace analytics hung in a hook, which fires FluxSharderWorkersHeld by minute 5.
#   - Six repositories of the namespace search pointed at a Git server that never answers, which fires
#     FluxSharderSourceWorkersHeld by minute 5.
#   - The process of production-shard0 was killed seven times in 12 minutes, which fires FluxSharderShardRestarting by minute 8.
#   - A commit broke the first of three Kustomizations that depend on each other. That fires nothing, as Flux reports it itself.
#
# The other rules are tested in alerts.yaml, on series that are made up for them.
rule_files: [rules.json]
evaluation_interval: 30s
tests:
  - name: hanging upgrades, a hanging Git server, and a shard that is killed seven times
    interval: 30s
    input_series:
      - {series: 'flux_sharder_blocked', values: '0x30'}
      - {series: 'flux_sharder_cannot_ask{shard="main"}', values: '0x30'}
      - {series: 'flux_sharder_cannot_ask{shard="production-shard0"}', values: '0x5 stale 0x2 stale 0x2 stale 0x1 stale _x2 0 stale _x9'}
      - {series: 'flux_sharder_cannot_ask{shard="production-shard1"}', values: '0x30'}
      - {series: 'flux_sharder_cannot_ask{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_cannot_ask{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_cannot_ask{shard="shard2"}', values: '0x30'}
      - {series: 'flux_sharder_ignored_releases{shard="main"}', values: '0x30'}
      - {series: 'flux_sharder_ignored_releases{shard="production-shard0"}', values: '0x5 stale 0x2 stale 0x2 stale 0x1 stale _x2 0 stale _x9'}
      - {series: 'flux_sharder_ignored_releases{shard="production-shard1"}', values: '0x30'}
      - {series: 'flux_sharder_ignored_releases{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_ignored_releases{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_ignored_releases{shard="shard2"}', values: '0x30'}
      - {series: 'flux_sharder_key_without_controller{shard="production-shard0"}', values: '_x6 2 stale _x2 2 stale _x19'}
      - {series: 'flux_sharder_kustomize_blocked', values: '0x30'}
      - {series: 'flux_sharder_kustomize_cannot_ask{shard="main"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_cannot_ask{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_cannot_ask{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_ignored_kustomizations{shard="main"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_ignored_kustomizations{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_ignored_kustomizations{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_main_overlap', values: '0x30'}
      - {series: 'flux_sharder_kustomize_main_ready', values: '1x30'}
      - {series: 'flux_sharder_kustomize_moves_failed_total', values: '0x30'}
      - {series: 'flux_sharder_kustomize_plans_total', values: '5 6 7 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36'}
      - {series: 'flux_sharder_kustomize_pool_fallback{pool="default"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_pool_rollout_halted{pool="default"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_pool_shards_accepting{pool="default"}', values: '2x30'}
      - {series: 'flux_sharder_kustomize_pool_shards_wanted{pool="default"}', values: '2x30'}
      - {series: 'flux_sharder_kustomize_pools_unprotected', values: '0x30'}
      - {series: 'flux_sharder_kustomize_shard_accepting{shard="shard0"}', values: '1x30'}
      - {series: 'flux_sharder_kustomize_shard_accepting{shard="shard1"}', values: '1x30'}
      - {series: 'flux_sharder_kustomize_shard_alive{shard="shard0"}', values: '1x30'}
      - {series: 'flux_sharder_kustomize_shard_alive{shard="shard1"}', values: '1x30'}
      - {series: 'flux_sharder_kustomize_shard_saturated{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_shard_saturated{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_shard_start_time_seconds{shard="shard0"}', values: '1798837084x30'}
      - {series: 'flux_sharder_kustomize_shard_start_time_seconds{shard="shard1"}', values: '1798837083x30'}
      - {series: 'flux_sharder_kustomize_shard_waiting{shard="shard0"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_shard_waiting{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_kustomize_shards_wanted', values: '2x30'}
      - {series: 'flux_sharder_main_overlap', values: '0x30'}
      - {series: 'flux_sharder_main_ready', values: '1x30'}
      - {series: 'flux_sharder_moves_failed_total', values: '0x30'}
      - {series: 'flux_sharder_plans_total', values: '5 6 7 14 37 60 83 106 129 153 176 200 222 245 268 293 316 340 363 386 410 434 458 480 502 525 548 573 595 619 641'}
      - {series: 'flux_sharder_pool_fallback{pool="default"}', values: '0x30'}
      - {series: 'flux_sharder_pool_fallback{pool="production"}', values: '0x30'}
      - {series: 'flux_sharder_pool_rollout_halted{pool="default"}', values: '0x30'}
      - {series: 'flux_sharder_pool_rollout_halted{pool="production"}', values: '0x30'}
      - {series: 'flux_sharder_pool_shards_accepting{pool="default"}', values: '3x30'}
      - {series: 'flux_sharder_pool_shards_accepting{pool="production"}', values: '2x5 1x2 2 1x20'}
      - {series: 'flux_sharder_pool_shards_wanted{pool="default"}', values: '3x30'}
      - {series: 'flux_sharder_pool_shards_wanted{pool="production"}', values: '2x30'}
      - {series: 'flux_sharder_pools_unprotected', values: '0x30'}
      - {series: 'flux_sharder_shard_accepting{shard="production-shard0"}', values: '1x5 0x2 1 0x20'}
      - {series: 'flux_sharder_shard_accepting{shard="production-shard1"}', values: '1x30'}
      - {series: 'flux_sharder_shard_accepting{shard="shard0"}', values: '1x30'}
      - {series: 'flux_sharder_shard_accepting{shard="shard1"}', values: '1x30'}
      - {series: 'flux_sharder_shard_accepting{shard="shard2"}', values: '1x30'}
      - {series: 'flux_sharder_shard_alive{shard="production-shard0"}', values: '1x5 0 1x2 0 1x2 0 1x1 0x2 1 0x9'}
      - {series: 'flux_sharder_shard_alive{shard="production-shard1"}', values: '1x30'}
      - {series: 'flux_sharder_shard_alive{shard="shard0"}', values: '1x30'}
      - {series: 'flux_sharder_shard_alive{shard="shard1"}', values: '1x30'}
      - {series: 'flux_sharder_shard_alive{shard="shard2"}', values: '1x30'}
      - {series: 'flux_sharder_shard_saturated{shard="production-shard0"}', values: '0x30'}
      - {series: 'flux_sharder_shard_saturated{shard="production-shard1"}', values: '0x30'}
      - {series: 'flux_sharder_shard_saturated{shard="shard0"}', values: '0x3 1x26'}
      - {series: 'flux_sharder_shard_saturated{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_shard_saturated{shard="shard2"}', values: '0x30'}
      - {series: 'flux_sharder_shard_start_time_seconds{shard="production-shard0"}', values: '1798837083x2 1798837172x3 1798837297x3 1798837422x4 1798837552x3 1798837698x6 1798837892x3'}
      - {series: 'flux_sharder_shard_start_time_seconds{shard="production-shard1"}', values: '1798837084x30'}
      - {series: 'flux_sharder_shard_start_time_seconds{shard="shard0"}', values: '1798837084x30'}
      - {series: 'flux_sharder_shard_start_time_seconds{shard="shard1"}', values: '1798837083x30'}
      - {series: 'flux_sharder_shard_start_time_seconds{shard="shard2"}', values: '1798837084x30'}
      - {series: 'flux_sharder_shard_waiting{shard="production-shard0"}', values: '0x30'}
      - {series: 'flux_sharder_shard_waiting{shard="production-shard1"}', values: '0x30'}
      - {series: 'flux_sharder_shard_waiting{shard="shard0"}', values: '0x3 1x26'}
      - {series: 'flux_sharder_shard_waiting{shard="shard1"}', values: '0x30'}
      - {series: 'flux_sharder_shard_waiting{shard="shard2"}', values: '0x30'}
      - {series: 'flux_sharder_shards_wanted', values: '5x30'}
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{controller="source-controller",kind="Bucket"}', values: '0x30'}
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{controller="source-controller",kind="GitRepository"}', values: '0x3 13.5x1 13.4x1 13.3x1 13.2x1 13.1x3 13.0x3 12.9x1 12.8x3 12.7x1 12.6x2'}
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{controller="source-controller",kind="HelmChart"}', values: '0x30'}
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{controller="source-controller",kind="HelmRepository"}', values: '0x30'}
      - {series: 'flux_sharder_source_oldest_reconcile_seconds{controller="source-controller",kind="OCIRepository"}', values: '0x30'}
      - {series: 'flux_sharder_source_out_of_memory{controller="source-controller"}', values: '0x30'}
      - {series: 'flux_sharder_source_ready{controller="source-controller"}', values: '1x30'}
      - {series: 'flux_sharder_source_waiting{controller="source-controller",kind="Bucket"}', values: '0x30'}
      - {series: 'flux_sharder_source_waiting{controller="source-controller",kind="GitRepository"}', values: '0x3 6x5 4x1 6x3 4x1 6x3 4x1 6x3 4x2'}
      - {series: 'flux_sharder_source_waiting{controller="source-controller",kind="HelmChart"}', values: '0x30'}
      - {series: 'flux_sharder_source_waiting{controller="source-controller",kind="HelmRepository"}', values: '0x30'}
      - {series: 'flux_sharder_source_waiting{controller="source-controller",kind="OCIRepository"}', values: '0x30'}
      - {series: 'flux_sharder_source_worker_seconds_total{kind="(other)",tenant="(other)"}', values: '0x30'}
      - {series: 'flux_sharder_source_worker_seconds_total{kind="GitRepository",tenant="billing"}', values: '_x2 0x1 0.3x11 0.4x14'}
      - {series: 'flux_sharder_source_worker_seconds_total{kind="GitRepository",tenant="search"}', values: '_x4 0x1 120.2x1 240.5x1 360.6x1 480.8x1 600.9x1 720.9x1 841.0x1 961.1x1 1081.2x1 1201.4x1 1321.5x1 1441.6x1 1561.8'}
      - {series: 'flux_sharder_source_worker_seconds_total{kind="GitRepository",tenant="shop"}', values: '_x2 0x1 0.3x23 0.4x2'}
      - {series: 'flux_sharder_source_worker_seconds_total{kind="HelmRepository",tenant="flux-system"}', values: '_x2 0x1 0.0x26'}
      - {series: 'flux_sharder_workers_held{group="analytics",shard="shard0"}', values: '_x4 1x26'}
    promql_expr_test:
      - {eval_time: 2m, expr: &firing 'count without (alertstate) (ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - &upgrades {labels: '{alertname="FluxSharderWorkersHeld", severity="warning", shard="shard0", group="analytics"}', value: 1}
          - &git
            labels: '{alertname="FluxSharderSourceWorkersHeld", severity="warning", controller="source-controller", kind="GitRepository", tenant="search"}'
            value: 1
      - eval_time: 8m
        expr: *firing
        exp_samples: &all
          - *upgrades
          - *git
          - {labels: '{alertname="FluxSharderShardRestarting", severity="warning", shard="production-shard0"}', value: 1}
      - {eval_time: 15m, expr: *firing, exp_samples: *all}
