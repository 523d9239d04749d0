apiVersion: 1
providers:
  - name: ringstream
    type: file
    options:
      path: /etc/grafana/dashboards
