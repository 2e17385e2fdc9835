# Gauges come from the leader alone. Dropping its instance and pod keeps an alert
# firing when another replica takes over. docs/monitoring.md has a runbook entry for each.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: flux-sharder
spec:
  groups:
    - name: flux-sharder
      rules:
        - alert: FluxSharderMainOverlap
          expr: max without (instance, pod) (flux_sharder_main_overlap) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: The main helm-controller also watches the shards' releases.
            description: Two controllers can run one release, so every key is being removed. flux-sharder status prints the patch for --watch-label-selector.
        - alert: FluxSharderReleasesWithoutController
          expr: max without (instance, pod) (flux_sharder_releases_without_controller) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} HelmReleases have no live controller."
            description: Nothing reconciles them. flux-sharder status says which keys they have, and why they stay.
        - alert: FluxSharderFallback
          expr: max without (instance, pod) (flux_sharder_fallback) == 1
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: No shard takes work, and releases are going back to the main controller.
            description: Tenants share one controller until a shard recovers. Look for what all shards have in common.
        - alert: FluxSharderWatchesFailing
          expr: max without (instance, pod) (flux_sharder_watches_failing) > 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: flux-sharder cannot watch the cluster.
            description: It may not see new releases or dead shards. The OperatorBlind event names the watch and the error.
        - alert: FluxSharderStalled
          expr: max without (instance, pod) (flux_sharder_stalled) == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: flux-sharder has stopped making decisions.
            description: Nothing is placed or failed over. Read the log of the leading replica.
        - alert: FluxSharderWritesFailing
          expr: max without (instance, pod) (flux_sharder_writes_failing) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The API server keeps refusing a write of flux-sharder.
            description: A shard cannot be created, updated or removed. flux-sharder status quotes the refusal.
        - alert: FluxSharderMainNotReady
          expr: max without (instance, pod) (flux_sharder_main_ready) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The main helm-controller is not Ready, or does not hold its Lease.
            description: Its releases are not reconciled, and none is handed back to it. flux-sharder status says why.
        - alert: FluxSharderNoLeader
          expr: absent(flux_sharder_shards_wanted)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No flux-sharder replica is leading, or none is scraped.
            description: Nothing is placed or failed over, and the other flux-sharder alerts cannot fire.
        - alert: FluxSharderBlocked
          expr: >-
            max without (instance, pod) (flux_sharder_blocked) == 1
            unless max without (instance, pod) (flux_sharder_main_overlap) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: This Flux install cannot be sharded as it is.
            description: No shard is created or updated, but releases still leave a dead shard for a live one. flux-sharder status names each problem and its fix.
        - alert: FluxSharderShardDead
          expr: max without (instance, pod) (flux_sharder_shard_alive) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.shard }} does not hold its Lease."
            description: Look at the pod of Deployment helm-controller-{{ $labels.shard }}.
        - alert: FluxSharderShardTakesNoWork
          expr: >-
            max without (instance, pod) (flux_sharder_shard_accepting) == 0
            and max without (instance, pod) (flux_sharder_shard_alive) == 1
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "{{ $labels.shard }} is alive and is given no work."
            description: It is drained, on probation or unable to fetch charts. flux-sharder status says which.
        - alert: FluxSharderShardSaturated
          expr: >-
            max without (instance, pod) (flux_sharder_shard_waiting) > 0
            and max without (instance, pod) (flux_sharder_shard_saturated) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Releases are waiting for a worker on {{ $labels.shard }}.
            description: All its workers are held, and moving neighbours away has not freed one.
        - alert: FluxSharderRolloutHalted
          expr: max without (instance, pod) (flux_sharder_rollout_halted) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A change to helm-controller broke the first shard that got it.
            description: The other shards keep the old template. flux-sharder status names the shard and the cause.
        - alert: FluxSharderReleaseQuarantined
          expr: max without (instance, pod) (flux_sharder_quarantined_release) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.release }} keeps crashing helm-controller."
            description: It stays on {{ $labels.shard }} until its spec changes.
        - alert: FluxSharderMovesFailing
          expr: sum without (instance, pod) (increase(flux_sharder_moves_failed_total[10m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: flux-sharder cannot write the key of some HelmReleases.
            description: The MoveFailed events have the API server's answer.
        - alert: FluxSharderCannotAsk
          expr: max without (instance, pod) (flux_sharder_cannot_ask) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "flux-sharder cannot read the metrics of {{ $labels.shard }}."
            description: Releases that are not at rest cannot leave it while it runs. flux-sharder status says why.
        - alert: FluxSharderPausedTooLong
          expr: max without (instance, pod) (flux_sharder_paused) == 1
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: flux-sharder has been paused for an hour.
            description: Releases do not leave a dead shard until flux-sharder resume.
