global:
  evaluation_interval: 15s

rule_files:
  - ringstream.rules.yml

scrape_configs:
  - job_name: ringstream
    scrape_interval: 5s
    static_configs:
      - targets: ["service:8600"]
