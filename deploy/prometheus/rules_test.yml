# promtool test rules rules_test.yml
rule_files:
  - rules.yml

evaluation_interval: 1m

tests:
  - name: a service that keeps stalling alerts until it is fixed
    interval: 1m
    input_series:
      - series: >-
          nagleprobe_stall_duration_seconds_sum{instance="a", workload="web", comm="php",
          pod="web-1", cause="delayed_ack", role="client", port="11211"}
        values: 0+2x20 40x20
      - series: >-
          nagleprobe_stall_duration_seconds_sum{instance="b", workload="far", comm="php",
          cause="round_trip", impact="harmless", role="client", port="443"}
        values: 0+2x40
    alert_rule_test:
      - {eval_time: 9m, alertname: NagleprobeStalls, exp_alerts: []}
      - eval_time: 15m
        alertname: NagleprobeStalls
        exp_alerts:
          - exp_labels: {instance: a, workload: web, role: client, port: 11211, severity: warning}
            exp_annotations:
              summary: >-
                "web", a client on port 11211, had its writes held by TCP for 10s in five minutes
              description: >-
                For the fix: curl -s a/findings | nagleprobe report --port 11211 - ;
                for the process and its line of code, run this on a:
                sudo nagleprobe --stack --port 11211 -d 30s
      - {eval_time: 26m, alertname: NagleprobeStalls, exp_alerts: []}

  - name: on Kubernetes, the commands go through the agent's pod
    interval: 1m
    input_series:
      - series: >-
          nagleprobe_stall_duration_seconds_sum{instance="node", agent="nagleprobe-x", workload="web",
          cause="delayed_ack", impact="blocking", role="client", port="7000"}
        values: 0+2x20
    alert_rule_test:
      - eval_time: 15m
        alertname: NagleprobeStalls
        exp_alerts:
          - exp_labels: {instance: node, agent: nagleprobe-x, workload: web, role: client, port: 7000,
                         severity: warning}
            exp_annotations:
              summary: >-
                "web", a client on port 7000, had its writes held by TCP for 10s in five minutes
              description: >-
                For the fix: kubectl get --raw
                /api/v1/namespaces/nagleprobe/pods/nagleprobe-x:9940/proxy/findings
                | nagleprobe report --port 7000 - ;
                for the process and a timeline, run this:
                kubectl -n nagleprobe exec nagleprobe-x -- nagleprobe --explain --port 7000 -d 30s

  - name: a burst that a new series already holds is counted, for one window
    interval: 1m
    input_series:
      - series: nagleprobe_stalls_total{instance="a", workload="job", pod="job-1"}
        values: _x10 29x20
      - series: nagleprobe_first_stall_timestamp_seconds{instance="a", workload="job", pod="job-1"}
        values: _x10 590x20
    promql_expr_test:
      - expr: increase(nagleprobe_stalls_total[5m]) > 0
        eval_time: 12m
        exp_samples: []
      - expr: sum(workload:nagleprobe_stalls:increase5m)
        eval_time: 12m
        exp_samples: [{labels: "{}", value: 29}]
      - expr: sum(workload:nagleprobe_stalls:increase5m)
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 0}]

  - name: an old series that Prometheus sees for the first time is no burst
    interval: 1m
    input_series:
      - series: nagleprobe_stalls_total{instance="a", workload="db"}
        values: _x30 9000x10
      - series: nagleprobe_first_stall_timestamp_seconds{instance="a", workload="db"}
        values: _x30 60x10
    promql_expr_test:
      - expr: sum(workload:nagleprobe_stalls:increase5m)
        eval_time: 32m
        exp_samples: [{labels: "{}", value: 0}]

  - name: a series that expires and comes back counts from zero
    interval: 1m
    input_series:
      - series: nagleprobe_stalls_total{instance="a", workload="db"}
        values: 50x10 stale _x10 70x5
      - series: nagleprobe_first_stall_timestamp_seconds{instance="a", workload="db"}
        values: 0x10 stale _x10 1310x5
    promql_expr_test:
      - expr: sum(workload:nagleprobe_stalls:increase5m)
        eval_time: 24m
        exp_samples: [{labels: "{}", value: 70}]

  - name: the agent's own health
    interval: 1m
    input_series:
      - series: up{job="nagleprobe", instance="a"}
        values: 0x20
      - series: nagleprobe_lost_events_total{instance="b", reason="table_full"}
        values: 0+5x20
      - series: nagleprobe_lost_events_total{instance="b", reason="buffer_full"}
        values: 7x20
      - series: nagleprobe_stalls_total{instance="c", overflow="true"}
        values: 0+5x20
    alert_rule_test:
      - eval_time: 15m
        alertname: NagleprobeDown
        exp_alerts:
          - exp_labels: {job: nagleprobe, instance: a, severity: warning}
            exp_annotations:
              summary: The agent on a does not answer
              description: "Run this on a: sudo nagleprobe doctor"
      - eval_time: 15m
        alertname: NagleprobeLosingEvents
        exp_alerts:
          - exp_labels: {instance: b, reason: table_full, severity: info}
            exp_annotations:
              summary: Stall counts from b are too low
              description: Restart the agent on b with a larger --max-sockets.
      - eval_time: 15m
        alertname: NagleprobeOverflow
        exp_alerts:
          - exp_labels: {instance: c, overflow: true, severity: info}
            exp_annotations:
              summary: Stalls on c are counted without their workload
              description: >-
                Raise --max-series or lower --expire. To see who stalls, run this on
                c: sudo nagleprobe top
