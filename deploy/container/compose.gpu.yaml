# Gives compose.yaml's service a card. The host needs the NVIDIA Container Toolkit.
services:
  service:
    command: >-
      serve --source tcp://simulator:9999 --poni /data/simulator.poni --cake 500x36 --errors poisson --device cuda
      --buffer-size 1GiB --publish tcp://0.0.0.0:5600 --http 0.0.0.0:8600 --state-folder /data/state --rescue /data/rescue
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
