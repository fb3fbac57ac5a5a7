# The same for the DaemonSet. The agent's `namespace`, `pod` and `container` labels name the pod
# that stalled, so this job must not attach the agent's own.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: nagleprobe
    sample_limit: 15000
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [nagleprobe]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
      # The alerts' commands go through this pod, since it has no port on the node.
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: agent
