# Each alert is quiet at one time and fires at a later one. Run: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: the only binder goes away
    interval: 1m
    input_series:
      - {series: 'phalanx_ready{service="intake"}', values: 1x90}
      - {series: 'phalanx_ready{service="scheduler"}', values: 1x90}
      - {series: 'phalanx_ready{service="observer"}', values: 1x90}
      - {series: 'phalanx_ready{service="binder"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: PhalanxServiceAbsent, eval_time: 12m}
      - alertname: PhalanxServiceAbsent
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, service: binder}
            exp_annotations:
              summary: "No binder is running, or none is scraped."

  - name: one intake is not ready, and then neither is
    interval: 1m
    input_series:
      - {series: 'phalanx_ready{service="intake", instance="a"}', values: 0x30}
      - {series: 'phalanx_ready{service="intake", instance="b"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: PhalanxServiceNotReady, eval_time: 10m}
      - alertname: PhalanxServiceNotReady
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, service: intake}
            exp_annotations:
              summary: "No intake is ready. Its /readyz says what it waits for."

  - name: a standby takes a pool over, and later dies too
    interval: 1m
    input_series:
      - {series: 'phalanx_active{service="scheduler", pool="gpu", instance="a"}', values: 1x5 0x30}
      - {series: 'phalanx_active{service="scheduler", pool="gpu", instance="b"}', values: _x7 1x10 stale}
    alert_rule_test:
      - {alertname: PhalanxPoolUnattended, eval_time: 15m}
      - alertname: PhalanxPoolUnattended
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, service: scheduler, pool: gpu}
            exp_annotations:
              summary: "No scheduler works for the pool gpu."

  - name: one process refuses the config
    interval: 1m
    input_series:
      - {series: 'phalanx_config_valid{instance="a"}', values: 1x30}
      - {series: 'phalanx_config_valid{instance="b"}', values: 1x5 0x25}
    alert_rule_test:
      - {alertname: PhalanxConfigRefused, eval_time: 9m}
      - alertname: PhalanxConfigRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The changed config is refused, and a restart would fail. The log says why."

  - name: a short burst passes, and a lasting backlog does not
    interval: 1m
    input_series:
      - {series: 'phalanx_consumer_lag_messages{service="intake", instance="a"}', values: 90000x5 0x5 6000x20}
      - {series: 'phalanx_consumer_lag_messages{service="intake", instance="b"}', values: 6000x40}
    alert_rule_test:
      - {alertname: PhalanxFallingBehind, eval_time: 11m}
      - alertname: PhalanxFallingBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, service: intake}
            exp_annotations:
              summary: "The intake has 12000 messages to read."

  - name: cycles turn slow
    interval: 1m
    input_series:
      - {series: 'phalanx_cycle_seconds_bucket{pool="gpu", le="2.5"}', values: 0+10x20 200x30}
      - {series: 'phalanx_cycle_seconds_bucket{pool="gpu", le="10.0"}', values: 0+10x50}
      - {series: 'phalanx_cycle_seconds_bucket{pool="gpu", le="+Inf"}', values: 0+10x50}
    alert_rule_test:
      - {alertname: PhalanxSlowCycles, eval_time: 20m}
      - alertname: PhalanxSlowCycles
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu}
            exp_annotations:
              summary: "One cycle in ten of the pool gpu takes more than 2.5 s."

  - name: refusals are the jobs' fault, but silence is not
    interval: 1m
    input_series:
      - {series: 'phalanx_binder_calls_total{result="refused"}', values: 0+10x50}
      - {series: 'phalanx_binder_calls_total{result="unknown"}', values: 0x20 10+10x30}
    alert_rule_test:
      - {alertname: PhalanxKubernetesCallsFailing, eval_time: 20m}
      - alertname: PhalanxKubernetesCallsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Over a fifth of the binder's calls get no answer, or are turned away."

  - name: a few rejections pass, and a flood does not
    interval: 1m
    input_series:
      - {series: 'phalanx_commands_total{result="accepted"}', values: 0x60}
      - {series: 'phalanx_commands_total{result="rejected"}', values: 0+1x30 40+10x30}
    alert_rule_test:
      - {alertname: PhalanxManyRejections, eval_time: 30m}
      - alertname: PhalanxManyRejections
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Most commands are rejected. The view phalanx.rejections says why."

  - name: evictions overtake half of the placements
    interval: 1m
    input_series:
      - {series: 'phalanx_placed_pods_total{pool="gpu"}', values: 0+10x140}
      - {series: 'phalanx_evicted_pods_total{pool="gpu", ground="priority"}', values: 0+3x70 219+9x70}
    alert_rule_test:
      - {alertname: PhalanxEvictionChurn, eval_time: 70m}
      - alertname: PhalanxEvictionChurn
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu}
            exp_annotations:
              summary: "The pool gpu evicts more than one pod for every two that it places."

  - name: an empty pool matters once jobs wait in it
    interval: 1m
    input_series:
      - {series: 'phalanx_nodes{pool="gpu"}', values: 0x60}
      - {series: 'phalanx_pending_demand{pool="gpu", queue="vision", resource="cpu"}', values: 0x20 8x40}
    alert_rule_test:
      - {alertname: PhalanxPoolWithoutNodes, eval_time: 30m}
      - alertname: PhalanxPoolWithoutNodes
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu}
            exp_annotations:
              summary: "Jobs wait in the pool gpu, which has no nodes."

  - name: a cluster goes silent
    interval: 1m
    input_series:
      - {series: 'phalanx_cluster_silent{cluster="west"}', values: 0x10 1x5}
    alert_rule_test:
      - {alertname: PhalanxClusterSilent, eval_time: 10m}
      - alertname: PhalanxClusterSilent
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: west}
            exp_annotations:
              summary: "No observer reports on the cluster west, so it gets no work."

  - name: a node in quarantine wants a look
    interval: 1m
    input_series:
      - {series: 'phalanx_quarantined_nodes{pool="gpu"}', values: 0x10 1x5}
    alert_rule_test:
      - {alertname: PhalanxNodesInQuarantine, eval_time: 10m}
      - alertname: PhalanxNodesInQuarantine
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, pool: gpu}
            exp_annotations:
              summary: "The pool gpu has nodes in quarantine; `phalanx nodes` says which, and why."

  - name: stray pods are found, and removed
    interval: 1m
    input_series:
      - {series: 'phalanx_stray_pods{cluster="default"}', values: 0x10 2x5 0x5}
    alert_rule_test:
      - {alertname: PhalanxStrayPods, eval_time: 10m}
      - alertname: PhalanxStrayPods
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: default}
            exp_annotations:
              summary: "The database has lost pods of the cluster default. See the view phalanx.stray_pods."
      - {alertname: PhalanxStrayPods, eval_time: 20m}

  - name: an intake that has long been running finds a shorter partition
    interval: 1m
    input_series:
      - {series: 'phalanx_history_lost_total{server="kafka"}', values: 0x130 1x90}
    alert_rule_test:
      - {alertname: PhalanxHistoryLost, eval_time: 130m}
      - alertname: PhalanxHistoryLost
        eval_time: 132m
        exp_alerts:
          - exp_labels: {severity: warning, server: kafka}
            exp_annotations:
              summary: "Intake found that kafka has lost commands that it once had."
      - {alertname: PhalanxHistoryLost, eval_time: 200m}

  - name: an intake finds a gap before its first scrape
    interval: 1m
    input_series:
      - {series: 'phalanx_commands_expired_total{instance="a"}', values: _x10 7x90}
    alert_rule_test:
      - {alertname: PhalanxCommandsExpired, eval_time: 5m}
      - alertname: PhalanxCommandsExpired
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Kafka removed commands before intake read them. See the reason Expired in phalanx.rejections."
      - {alertname: PhalanxCommandsExpired, eval_time: 80m}
