# The copies keep nothing on their own disks that they need again, so a Deployment is enough.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
spec:
  # KEDA sets the number of replicas.
  selector:
    matchLabels: { app: payments }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app: payments }
    spec:
      # A task gives its last checkpoint 15 seconds, and the copy then leaves its groups.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: swiftwater
          image: swiftwater
          imagePullPolicy: IfNotPresent
          args: [run, /pipeline/pipeline.toml, --cluster, --listen, "0.0.0.0:4040", --log-format, json]
          env:
            - { name: BROKERS, value: "kafka:9092" }
            - { name: STORAGE, value: "s3://my-bucket/payments" }
          envFrom:
            # DATABASE_URL, SWIFTWATER_TOKEN, and the store's keys unless the pod has a role.
            - secretRef: { name: payments }
          ports:
            - { name: http, containerPort: 4040 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: pipeline, mountPath: /pipeline, readOnly: true }
            - { name: scratch, mountPath: /tmp }
            - { name: scratch, mountPath: /var/tmp }
      volumes:
        - name: pipeline
          configMap: { name: payments }
        - name: scratch
          emptyDir: {}
---
# Gives each copy an address, also while it is not ready, for `swiftwater status` and Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: payments
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: payments }
  ports:
    - { name: http, port: 4040, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: payments
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: payments }
