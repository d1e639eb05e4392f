groups:
  - name: phalanx
    rules:
      - alert: PhalanxServiceAbsent
        expr: >
          absent(phalanx_ready{service="intake"}) or absent(phalanx_ready{service="scheduler"})
          or absent(phalanx_ready{service="binder"}) or absent(phalanx_ready{service="observer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.service }} is running, or none is scraped."

      - alert: PhalanxServiceNotReady
        expr: max by (service) (phalanx_ready) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.service }} is ready. Its /readyz says what it waits for."

      - alert: PhalanxPoolUnattended
        expr: >
          max by (service, pool) (max_over_time(phalanx_active[1h])) > 0
          unless sum by (service, pool) (phalanx_active) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.service }} works for the pool {{ $labels.pool }}."

      - alert: PhalanxConfigRefused
        expr: min(phalanx_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The changed config is refused, and a restart would fail. The log says why."

      - alert: PhalanxFallingBehind
        expr: sum by (service) (phalanx_consumer_lag_messages) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} has {{ $value }} messages to read."

      - alert: PhalanxSlowCycles
        expr: histogram_quantile(0.9, sum by (pool, le) (rate(phalanx_cycle_seconds_bucket[10m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One cycle in ten of the pool {{ $labels.pool }} takes more than 2.5 s."

      - alert: PhalanxKubernetesCallsFailing
        expr: >
          sum(rate(phalanx_binder_calls_total{result=~"unknown|notSent"}[10m]))
          / sum(rate(phalanx_binder_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the binder's calls get no answer, or are turned away."

      - alert: PhalanxManyRejections
        expr: >
          sum(rate(phalanx_commands_total{result="rejected"}[15m])) / sum(rate(phalanx_commands_total[15m])) > 0.5
          and sum(increase(phalanx_commands_total{result="rejected"}[15m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most commands are rejected. The view phalanx.rejections says why."

      - alert: PhalanxEvictionChurn
        expr: >
          sum by (pool) (increase(phalanx_evicted_pods_total[30m]))
          / sum by (pool) (increase(phalanx_placed_pods_total[30m])) > 0.5
          and sum by (pool) (increase(phalanx_evicted_pods_total[30m])) > 50
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} evicts more than one pod for every two that it places."

      - alert: PhalanxPoolWithoutNodes
        expr: max by (pool) (phalanx_nodes) == 0 and sum by (pool) (phalanx_pending_demand) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Jobs wait in the pool {{ $labels.pool }}, which has no nodes."

      - alert: PhalanxClusterSilent
        expr: max by (cluster) (phalanx_cluster_silent) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No observer reports on the cluster {{ $labels.cluster }}, so it gets no work."

      - alert: PhalanxNodesInQuarantine
        expr: max by (pool) (phalanx_quarantined_nodes) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has nodes in quarantine; `phalanx nodes` says which, and why."

      - alert: PhalanxStrayPods
        expr: max by (cluster) (phalanx_stray_pods) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The database has lost pods of the cluster {{ $labels.cluster }}. See the view phalanx.stray_pods."

      # These two are mostly counted as intake starts, before any scrape has seen the counter at 0.
      - alert: PhalanxHistoryLost
        expr: >
          count by (server) (increase(phalanx_history_lost_total[1h]) > 0
          or (phalanx_history_lost_total > 0 unless last_over_time(phalanx_history_lost_total[1h] offset 1h)))
        labels: {severity: warning}
        annotations:
          summary: "Intake found that {{ $labels.server }} has lost commands that it once had."

      - alert: PhalanxCommandsExpired
        expr: >
          count(increase(phalanx_commands_expired_total[1h]) > 0
          or (phalanx_commands_expired_total > 0 unless last_over_time(phalanx_commands_expired_total[1h] offset 1h)))
        labels: {severity: critical}
        annotations:
          summary: "Kafka removed commands before intake read them. See the reason Expired in phalanx.rejections."
