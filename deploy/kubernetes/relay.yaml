# The relay of one detector. Give each detector a namespace of its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringstream-relay
data:
  relay.toml: |
    source = "tcp://eiger:9999"
    writer = "tcp://0.0.0.0:9999"
    copy = "tcp://0.0.0.0:9998"
    http = "0.0.0.0:8601"
    # Most of the container's memory, where the default is a quarter.
    buffer_size = "4GiB"
    copy_buffer_size = "256MiB"
    drain_timeout = 30
    # For what the writer does not get, and for the starts that wait for a service.
    rescue = "/data"
---
# Not a Deployment, which may start a second pod before the first is gone. Two relays would share the frames.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringstream-relay
spec:
  replicas: 1
  serviceName: ringstream-relay
  # A change waits until you delete the pod, between scans.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: ringstream
      app.kubernetes.io/component: relay
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8601"
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      # Else a Service named ringstream would fill the environment with RINGSTREAM_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: relay
          image: ringstream
          imagePullPolicy: IfNotPresent
          args: [relay, --config, /etc/ringstream/relay.toml]
          ports:
            - {name: writer, containerPort: 9999}
            - {name: copy, containerPort: 9998}
            - {name: http, containerPort: 8601}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # With requests equal to the limits, it is the last to be evicted.
          resources:
            limits: {cpu: "4", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ringstream, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: settings
          configMap: {name: ringstream-relay}
        - name: data
          persistentVolumeClaim: {claimName: ringstream-relay-data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ringstream-relay-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ringstream-relay
spec:
  # A writer must be able to reconnect while the relay drains.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ringstream
    app.kubernetes.io/component: relay
  ports:
    - {name: writer, port: 9999, targetPort: writer}
    - {name: copy, port: 9998, targetPort: copy}
    - {name: http, port: 8601, targetPort: http}
