groups:
  # A series appears with its first stalls already counted, and increase() misses those. But one
  # that began inside the window has counted nothing else, so its value is its increase.
  - name: nagleprobe-records
    rules:
      - record: instance_workload:nagleprobe_stalls:increase5m
        expr: |
          sum without (pod, container_id) (
            (nagleprobe_stalls_total
              and time() - nagleprobe_first_stall_timestamp_seconds < 300)
            or increase(nagleprobe_stalls_total[5m])
          )
      - record: instance_workload:nagleprobe_stalled_seconds:increase5m
        expr: |
          sum without (pod, container_id) (
            (nagleprobe_stall_duration_seconds_sum
              and time() - nagleprobe_first_stall_timestamp_seconds < 300)
            or increase(nagleprobe_stall_duration_seconds_sum[5m])
          )
      - record: workload:nagleprobe_stalls:increase5m
        expr: sum without (instance, agent) (instance_workload:nagleprobe_stalls:increase5m)
      - record: workload:nagleprobe_stalled_seconds:increase5m
        expr: sum without (instance, agent) (instance_workload:nagleprobe_stalled_seconds:increase5m)
      - record: workload:nagleprobe_suspected_stalls:increase5m
        expr: |
          sum without (instance, agent, pod, container_id) (
            (nagleprobe_suspected_stalls_total
              and time() - nagleprobe_first_stall_timestamp_seconds < 300)
            or increase(nagleprobe_suspected_stalls_total[5m])
          )
      - record: workload_le:nagleprobe_stall_duration_seconds_bucket:increase5m
        expr: |
          sum by (namespace, workload, le) (
            (nagleprobe_stall_duration_seconds_bucket
              and ignoring (le) time() - nagleprobe_first_stall_timestamp_seconds < 300)
            or increase(nagleprobe_stall_duration_seconds_bucket[5m])
          )

  - name: nagleprobe-alerts
    rules:
      # Every stall but those known to be harmless. 3 s is 1% of the window, and `for` is
      # longer than the window so that one burst pages nobody. A process chooses its own name, so
      # no name goes into a command that someone will paste. `agent` is the DaemonSet's pod.
      - alert: NagleprobeStalls
        expr: |
          sum without (comm, unit, container, revision, cause, impact, peer) (
            instance_workload:nagleprobe_stalled_seconds:increase5m{impact!="harmless"}
          ) > 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.workload | printf "%q" }}, a {{ $labels.role }} on port {{ $labels.port }},
            had its writes held by TCP for {{ $value | humanizeDuration }} in five minutes
          description: >-
            For the fix: {{ if $labels.agent }}kubectl get --raw
            /api/v1/namespaces/nagleprobe/pods/{{ $labels.agent }}:9940/proxy/findings{{ else }}curl
            -s {{ $labels.instance }}/findings{{ end }}
            | nagleprobe report --port {{ $labels.port }} - ;
            for the process and {{ if $labels.agent }}a timeline, run this:
            kubectl -n nagleprobe exec {{ $labels.agent }} -- nagleprobe --explain{{ else }}its line
            of code, run this on {{ $labels.instance }}: sudo nagleprobe --stack{{ end }}
            --port {{ $labels.port }} -d 30s

      - alert: NagleprobeDown
        expr: up{job="nagleprobe"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} does not answer
          description: >-
            Run this{{ if $labels.agent }}: kubectl -n nagleprobe logs {{ $labels.agent }}{{ else }}
            on {{ $labels.instance }}: sudo nagleprobe doctor{{ end }}

      - alert: NagleprobeLosingEvents
        expr: increase(nagleprobe_lost_events_total{reason=~"buffer_full|table_full"}[5m]) > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: Stall counts from {{ $labels.instance }} are too low
          description: >-
            Restart the agent on {{ $labels.instance }} with a larger
            {{ if eq $labels.reason "table_full" }}--max-sockets{{ else }}--buffer{{ end }}.

      - alert: NagleprobeOverflow
        expr: instance_workload:nagleprobe_stalls:increase5m{overflow="true"} > 0
        for: 10m
        labels:
          severity: info
        annotations:
          summary: Stalls on {{ $labels.instance }} are counted without their workload
          description: >-
            Raise --max-series or lower --expire. To see who stalls, run this{{ if $labels.agent }}:
            kubectl -n nagleprobe exec -it {{ $labels.agent }} --{{ else }} on {{ $labels.instance }}:
            sudo{{ end }} nagleprobe top
