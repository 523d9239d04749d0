# A simulated detector, the service, Prometheus and Grafana. From the repository's root:
#   scripts/package --deb && docker compose -f deploy/container/compose.yaml up --build
# Live view http://localhost:8600, Grafana http://localhost:3000, Prometheus http://localhost:9090.
# Add `-f deploy/container/compose.gpu.yaml` for a GPU, and set RINGSTREAM_TOKEN to allow changes.
name: ringstream

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ringstream: &ringstream
  <<: *confined
  build:
    context: ../../dist
    dockerfile: ../deploy/container/Containerfile
  read_only: true
  tmpfs: [/tmp]
  volumes: ["data:/data"]

services:
  simulator:
    <<: *ringstream
    command: >-
      simulate --bind tcp://0.0.0.0:9999 --model Eiger2_1M --rate 20 --frames 200 --series 0 --pause 1
      --header-detail all --write-poni /data/simulator.poni
    healthcheck:
      # Connecting to its socket would take frames from the service.
      test: [CMD, test, -s, /data/simulator.poni]
      interval: 2s
      retries: 30

  service:
    <<: *ringstream
    command: >-
      serve --source tcp://simulator:9999 --poni /data/simulator.poni --cake 500x36 --errors poisson --device cpu
      --buffer-size 1GiB --publish tcp://0.0.0.0:5600 --http 0.0.0.0:8600 --state-folder /data/state --rescue /data/rescue
    environment:
      RINGSTREAM_TOKEN: ${RINGSTREAM_TOKEN:-}
    depends_on:
      simulator: {condition: service_healthy}
    ports: ["127.0.0.1:5600:5600", "127.0.0.1:8600:8600"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8600/healthz"]
      interval: 5s
      start_period: 60s
    stop_grace_period: 40s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/ringstream.rules.yml:/etc/prometheus/ringstream.rules.yml:ro
      - prometheus:/prometheus
    command: >-
      --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ringstream.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/ringstream.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/ringstream.yml:ro
      - ../grafana/ringstream.json:/etc/grafana/dashboards/ringstream.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  data:
  prometheus:
