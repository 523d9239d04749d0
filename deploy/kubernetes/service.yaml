# The service of one detector, on one GPU. It needs the Secret that allows changes:
#   kubectl create secret generic ringstream-token --from-literal=token="$(openssl rand -hex 24)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringstream
data:
  service.toml: |
    source = "tcp://ringstream-relay:9998"
    device = "cuda"
    # Often only a new process brings a failed GPU back.
    on_engine_failure = "exit"
    publish = "tcp://0.0.0.0:5600"
    http = "0.0.0.0:8600"
    # Add the name of your Ingress, and ringstream.NAMESPACE for clients in other namespaces.
    allow_host = ["ringstream"]
    token_file = "/run/secrets/ringstream/token"
    state_folder = "/data/state"
    save = "/data/reduced"
    rescue = "/data/rescue"

    # These fit the container's limits. The default of threads follows the node's cores.
    threads = 8
    buffer_size = "4GiB"
    save_buffer_size = "1GiB"
    subscriber_buffer_size = "512MiB"
    drain_timeout = 5

    # The geometry is the header's until `ringstream ctl upload poni FILE`, which the state folder keeps.
    bins = 1000
    errors = "poisson"
    cake = "500x36"
---
# Not a Deployment, which may start a second pod before the first is gone. Two services would share the frames.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringstream
spec:
  replicas: 1
  serviceName: ringstream
  # A change waits until you delete the pod, between scans.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: ringstream
      app.kubernetes.io/component: service
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8600"
    spec:
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # Else a Service named ringstream would fill the environment with RINGSTREAM_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: service
          image: ringstream
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/ringstream/service.toml, --require-device]
          env:
            - {name: CUDA_CACHE_PATH, value: /tmp/cuda}
          ports:
            - {name: publish, containerPort: 5600}
            - {name: http, containerPort: 8600}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Not /healthz: a restart would cost unsaved results, or take frames again from a source that it has left.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # With requests equal to the limits, it is the last to be evicted.
          resources:
            limits: {cpu: "8", memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ringstream, readOnly: true}
            - {name: token, mountPath: /run/secrets/ringstream, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: ringstream}
        - name: token
          secret: {secretName: ringstream-token}
        - name: data
          persistentVolumeClaim: {claimName: ringstream-data}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ringstream-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 500Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ringstream
spec:
  # It is not ready while its settings do not fit the frames, and must then be reached to mend them.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ringstream
    app.kubernetes.io/component: service
  ports:
    - {name: publish, port: 5600, targetPort: publish}
    - {name: http, port: 8600, targetPort: http}
