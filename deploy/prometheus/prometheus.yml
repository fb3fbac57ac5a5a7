# A whole configuration for hosts. For an existing server, copy the rule file and the job.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: nagleprobe
    # At its default --max-series an agent stays under this.
    sample_limit: 15000
    static_configs:
      - targets: ["127.0.0.1:9940"]
