# Gauges come from the leader alone. Dropping its instance and pod keeps an alert
# firing when another replica takes over. docs/troubleshooting.md has a runbook entry for each.
# An alert that can be about either kind has the label kind="Kustomization", or no such label for
# HelmReleases. One about the operator itself fires once, however many kinds it shards.
# Trouble that comes and goes is counted over a window, as "for" would start again at each pause.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: flux-sharder
spec:
  groups:
    - name: flux-sharder
      rules:
        - alert: FluxSharderMainOverlap
          expr: >-
            max without (instance, pod) (flux_sharder_main_overlap or label_replace(flux_sharder_kustomize_main_overlap, "kind", "Kustomization", "", "")) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "The main {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller also watches the shards' objects."
            description: Two controllers can run one object, so every key is being removed. flux-sharder status prints the patch for --watch-label-selector.
            runbook: docs/troubleshooting.md#fluxshardermainoverlap
        - alert: FluxSharderReleasesWithoutController
          expr: max without (instance, pod) (flux_sharder_key_without_controller) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} HelmReleases on {{ $labels.shard }} have no live controller."
            description: Nothing reconciles them. flux-sharder status says which keys they have, and why they stay.
            runbook: docs/troubleshooting.md#fluxsharderreleaseswithoutcontroller
        - alert: FluxSharderKustomizationsWithoutController
          expr: max without (instance, pod) (flux_sharder_kustomize_key_without_controller) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value }} Kustomizations on {{ $labels.shard }} have no live controller."
            description: Nothing reconciles them. flux-sharder status says which keys they have, and why they stay.
            runbook: docs/troubleshooting.md#fluxsharderkustomizationswithoutcontroller
        - alert: FluxSharderFallback
          expr: >-
            max without (instance, pod) (flux_sharder_pool_fallback or label_replace(flux_sharder_kustomize_pool_fallback, "kind", "Kustomization", "", "")) == 1
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: >-
              No shard of pool {{ $labels.pool }} takes work, and its {{ or $labels.kind "HelmRelease" }}s are going back to the main controller.
            description: Tenants share one controller until a shard recovers. Look for what all shards of the pool have in common.
            runbook: docs/troubleshooting.md#fluxsharderfallback
        - alert: FluxSharderPinInOtherPool
          expr: >-
            max without (instance, pod) (flux_sharder_pin_in_other_pool or label_replace(flux_sharder_kustomize_pin_in_other_pool, "kind", "Kustomization", "", "")) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: >-
              A {{ or $labels.kind "HelmRelease" }} of {{ $labels.tenant }} runs on {{ $labels.shard }}, whose pool does not take it.
            description: It declares a key of that pool, and so runs with its identity. flux-sharder status names all such objects.
            runbook: docs/troubleshooting.md#fluxsharderpininotherpool
        - alert: FluxSharderPoolsUnprotected
          expr: max without (instance, pod) (flux_sharder_pools_unprotected or label_replace(flux_sharder_kustomize_pools_unprotected, "kind", "Kustomization", "", "")) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: >-
              Any tenant can run a {{ or $labels.kind "HelmRelease" }} in any pool.
            description: The admission policy flux-sharder-protect-pools is not in force. flux-sharder status says why.
            runbook: docs/troubleshooting.md#fluxsharderpoolsunprotected
        - alert: FluxSharderWatchesFailing
          expr: max without (instance, pod) ({__name__=~"flux_sharder_(kustomize_)?watches_failing"}) > 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: flux-sharder cannot watch the cluster.
            description: It may not see new objects or dead shards. The OperatorBlind event names the watch and the error.
            runbook: docs/troubleshooting.md#fluxsharderwatchesfailing
        - alert: FluxSharderStalled
          expr: max without (instance, pod) ({__name__=~"flux_sharder_(kustomize_)?stalled"}) == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: flux-sharder has stopped making decisions.
            description: Nothing is placed or failed over. Read the log of the leading replica.
            runbook: docs/troubleshooting.md#fluxsharderstalled
        - alert: FluxSharderWritesFailing
          expr: max without (instance, pod) ({__name__=~"flux_sharder_(kustomize_)?writes_failing"}) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The API server keeps refusing a write of flux-sharder.
            description: A shard cannot be created, updated or removed. flux-sharder status quotes the refusal.
            runbook: docs/troubleshooting.md#fluxsharderwritesfailing
        - alert: FluxSharderMainNotReady
          expr: >-
            max without (instance, pod) (flux_sharder_main_ready or label_replace(flux_sharder_kustomize_main_ready, "kind", "Kustomization", "", "")) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "The main {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller is not Ready, or does not hold its Lease."
            description: Its objects are not reconciled, and none is handed back to it. flux-sharder status says why.
            runbook: docs/troubleshooting.md#fluxshardermainnotready
        - alert: FluxSharderNoLeader
          # Every replica has the counters of the kinds that it shards, so they say whose gauges there must be.
          expr: >-
            absent(flux_sharder_shards_wanted or flux_sharder_kustomize_shards_wanted)
            or absent(flux_sharder_shards_wanted) and on () flux_sharder_plans_total
            or absent(flux_sharder_kustomize_shards_wanted) and on () flux_sharder_kustomize_plans_total
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No flux-sharder replica is leading, or none is scraped.
            description: Nothing is placed or failed over, and the other flux-sharder alerts cannot fire.
            runbook: docs/troubleshooting.md#fluxshardernoleader
        - alert: FluxSharderBlocked
          expr: >-
            max without (instance, pod) (flux_sharder_blocked or label_replace(flux_sharder_kustomize_blocked, "kind", "Kustomization", "", "")) == 1
            unless max without (instance, pod) (flux_sharder_main_overlap or label_replace(flux_sharder_kustomize_main_overlap, "kind", "Kustomization", "", "")) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "This install's {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller cannot be sharded as it is."
            description: No shard of the affected pools is created or updated, but objects still leave a dead shard for a live one. flux-sharder status names each problem and its fix.
            runbook: docs/troubleshooting.md#fluxsharderblocked
        - alert: FluxSharderShardDead
          expr: >-
            max without (instance, pod) (flux_sharder_shard_alive or label_replace(flux_sharder_kustomize_shard_alive, "kind", "Kustomization", "", "")) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller-{{ $labels.shard }} does not hold its Lease."
            description: flux-sharder status gives the cause, or the command that shows it.
            runbook: docs/troubleshooting.md#fluxshardersharddead
        - alert: FluxSharderShardRestarting
          expr: >-
            changes((max without (instance, pod) (flux_sharder_shard_start_time_seconds or label_replace(flux_sharder_kustomize_shard_start_time_seconds, "kind", "Kustomization", "", "")))[30m:30s]) >= 4
          labels:
            severity: warning
          annotations:
            summary: "{{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller-{{ $labels.shard }} has started {{ $value }} times in half an hour."
            description: Each restart aborts what it runs. flux-sharder status -o wide says how it last ended.
            runbook: docs/troubleshooting.md#fluxshardershardrestarting
        - alert: FluxSharderShardTakesNoWork
          expr: >-
            max without (instance, pod) (flux_sharder_shard_accepting or label_replace(flux_sharder_kustomize_shard_accepting, "kind", "Kustomization", "", "")) == 0
            and max_over_time((max without (instance, pod) (flux_sharder_shard_alive or label_replace(flux_sharder_kustomize_shard_alive, "kind", "Kustomization", "", "")))[10m:30s]) == 1
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "{{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller-{{ $labels.shard }} is alive and is given no work."
            description: flux-sharder status says why.
            runbook: docs/troubleshooting.md#fluxshardershardtakesnowork
        - alert: FluxSharderChangesIgnored
          expr: >-
            sum_over_time((max without (instance, pod) (flux_sharder_ignored_releases or label_replace(flux_sharder_kustomize_ignored_kustomizations, "kind", "Kustomization", "", "")) > bool 0)[15m:1m]) >= 5
          labels:
            severity: warning
          annotations:
            summary: "{{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller {{ $labels.shard }} has free workers, and reconciles nothing although objects have changed."
            description: flux-sharder status names one of them. Read that controller's log.
            runbook: docs/troubleshooting.md#fluxsharderchangesignored
        - alert: FluxSharderPoolTakesNoWork
          expr: >-
            max without (instance, pod) (flux_sharder_pool_shards_accepting{pool!="default"} or label_replace(flux_sharder_kustomize_pool_shards_accepting{pool!="default"}, "kind", "Kustomization", "", "")) == 0
            and max without (instance, pod) (flux_sharder_pool_shards_wanted or label_replace(flux_sharder_kustomize_pool_shards_wanted, "kind", "Kustomization", "", "")) > 0
            unless max without (instance, pod) (flux_sharder_pool_fallback or label_replace(flux_sharder_kustomize_pool_fallback, "kind", "Kustomization", "", "")) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              No shard of pool {{ $labels.pool }} takes {{ or $labels.kind "HelmRelease" }}s.
            description: Its objects do not leave the pool, so they wait until one of its shards works. flux-sharder status says what is wrong with each.
            runbook: docs/troubleshooting.md#fluxsharderpooltakesnowork
        - alert: FluxSharderWorkersHeld
          expr: >-
            count_over_time((max without (instance, pod) (flux_sharder_workers_held or label_replace(flux_sharder_kustomize_workers_held, "kind", "Kustomization", "", "")))[10m:30s]) >= 6
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} has held all workers of {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller {{ $labels.shard }} for three minutes or more."
            description: Its actions do not finish. flux-sharder explain says when each times out, and how to end it now.
            runbook: docs/troubleshooting.md#fluxsharderworkersheld
        - alert: FluxSharderShardSaturated
          expr: >-
            count_over_time((max without (instance, pod) (flux_sharder_shard_waiting or label_replace(flux_sharder_kustomize_shard_waiting, "kind", "Kustomization", "", "")) > 0
            and max without (instance, pod) (flux_sharder_shard_saturated or label_replace(flux_sharder_kustomize_shard_saturated, "kind", "Kustomization", "", "")) == 1)[20m:1m]) >= 16
          labels:
            severity: warning
          annotations:
            summary: "Objects are waiting for a worker on {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller-{{ $labels.shard }}."
            description: All its workers are held, and moving neighbours away has not freed one. flux-sharder top says who holds them.
            runbook: docs/troubleshooting.md#fluxshardershardsaturated
        - alert: FluxSharderSourceWorkersHeld
          # The tenant is the namespace whose finished reconciles took most time, if that is two minutes or more.
          expr: >-
            (count_over_time((max without (instance, pod) (flux_sharder_source_waiting) > 0)[10m:30s]) >= 6)
            + ignoring (controller, tenant) group_left (tenant) 0 *
            topk without (tenant) (1, sum without (instance, pod) (increase(flux_sharder_source_worker_seconds_total[10m])) >= 120)
            or ignoring (tenant) count_over_time((max without (instance, pod) (flux_sharder_source_waiting) > 0)[10m:30s]) >= 6
          labels:
            severity: warning
          annotations:
            summary: "Sources wait for a {{ $labels.kind }} worker of {{ $labels.controller }}{{ with $labels.tenant }}, and {{ . }} holds most{{ end }}."
            description: Everyone's commits and charts arrive late. flux-sharder top lists the slow sources, and flux-sharder plan --advise prints the patch.
            runbook: docs/troubleshooting.md#fluxshardersourceworkersheld
        - alert: FluxSharderSourceWorkerHangs
          expr: max without (instance, pod) (flux_sharder_source_oldest_reconcile_seconds) > 900
          labels:
            severity: warning
          annotations:
            summary: "A {{ $labels.kind }} has held a worker of {{ $labels.controller }} for more than 15 minutes."
            description: No timeout ends a connection to an SSH server that never answers. flux-sharder status prints the command that frees the worker.
            runbook: docs/troubleshooting.md#fluxshardersourceworkerhangs
        - alert: FluxSharderSourcesDown
          expr: max without (instance, pod) (flux_sharder_source_ready) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.controller }} has no working pod."
            description: No commit or chart is fetched or served. flux-sharder status says why.
            runbook: docs/troubleshooting.md#fluxshardersourcesdown
        - alert: FluxSharderSourcesOutOfMemory
          expr: max without (instance, pod) (flux_sharder_source_out_of_memory) == 1
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.controller }} has been killed for want of memory within the last hour."
            description: Raise its memory limit. flux-sharder plan --advise says whether its Helm index cache is off.
            runbook: docs/troubleshooting.md#fluxshardersourcesoutofmemory
        - alert: FluxSharderRolloutHalted
          expr: >-
            max without (instance, pod) (flux_sharder_pool_rollout_halted or label_replace(flux_sharder_kustomize_pool_rollout_halted, "kind", "Kustomization", "", "")) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "A change to {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller broke the first shard of pool {{ $labels.pool }} that got it."
            description: The pool's other shards keep the old template. flux-sharder status names the shard and the cause.
            runbook: docs/troubleshooting.md#fluxsharderrollouthalted
        - alert: FluxSharderReleaseQuarantined
          expr: max without (instance, pod) (flux_sharder_quarantined_release) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.release }} keeps crashing helm-controller."
            description: "It stays on {{ $labels.shard }} until its spec changes."
            runbook: docs/troubleshooting.md#fluxsharderreleasequarantined
        - alert: FluxSharderKustomizationQuarantined
          expr: max without (instance, pod) (flux_sharder_kustomize_quarantined_kustomization) == 1
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.kustomization }} keeps crashing kustomize-controller."
            description: "It stays on {{ $labels.shard }} until its spec changes."
            runbook: docs/troubleshooting.md#fluxsharderkustomizationquarantined
        - alert: FluxSharderMovesFailing
          expr: >-
            sum without (instance, pod) (increase(flux_sharder_moves_failed_total[10m])
            or label_replace(increase(flux_sharder_kustomize_moves_failed_total[10m]), "kind", "Kustomization", "", "")) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              flux-sharder cannot write the key of some {{ or $labels.kind "HelmRelease" }}s.
            description: The MoveFailed events have the API server's answer.
            runbook: docs/troubleshooting.md#fluxshardermovesfailing
        - alert: FluxSharderCannotAsk
          expr: >-
            max without (instance, pod) (flux_sharder_cannot_ask or label_replace(flux_sharder_kustomize_cannot_ask, "kind", "Kustomization", "", "")) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "flux-sharder cannot read the metrics of {{ if $labels.kind }}kustomize{{ else }}helm{{ end }}-controller {{ $labels.shard }}."
            description: Objects that are not at rest cannot leave it while it runs. flux-sharder status says why.
            runbook: docs/troubleshooting.md#fluxshardercannotask
        - alert: FluxSharderPausedTooLong
          expr: max without (instance, pod) ({__name__=~"flux_sharder_(kustomize_)?paused"}) == 1
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: flux-sharder has been paused for an hour.
            description: Objects do not leave a dead shard until flux-sharder resume.
            runbook: docs/troubleshooting.md#fluxsharderpausedtoolong
