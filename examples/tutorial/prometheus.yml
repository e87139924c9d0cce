global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [rules.yml]  # docs/tutorial.md makes this from deploy/prometheus/rules.yaml
scrape_configs:
  - job_name: stream-cp
    static_configs:
      - targets: ["127.0.0.1:9464"]
