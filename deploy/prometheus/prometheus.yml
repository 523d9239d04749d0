# A whole configuration for a Prometheus of its own. For a site's, copy the job and the rule file.
global:
  evaluation_interval: 15s

rule_files:
  - ringstream.rules.yml

scrape_configs:
  # The rule RingstreamDown knows the job by this name.
  - job_name: ringstream
    scrape_interval: 5s
    static_configs:
      - targets: ["127.0.0.1:8600"]

  # For a relay, add its address, as "127.0.0.1:8601". The rule RingstreamRelayDown knows the job by this name.
  - job_name: ringstream-relay
    scrape_interval: 5s
    static_configs:
      - targets: []
