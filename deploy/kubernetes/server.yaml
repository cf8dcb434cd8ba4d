# A StatefulSet so that the review page keeps its library. Senders queue while the pod is replaced.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  # More are safe, but a console login is known only to the pod that took it, so an Ingress must be sticky.
  replicas: 1
  serviceName: server
  # Unlike the default, this lets an update replace a pod that is not ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: afternote-server }
  template:
    metadata:
      labels: { app: afternote-server }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8575" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      # A stop takes seconds, unless it must wait for Redis to store messages that their sender will not resend.
      terminationGracePeriodSeconds: 600
      containers:
        - name: server
          image: afternote
          args: [serve]
          ports:
            - { name: mllp, containerPort: 2575 }
            - { name: http, containerPort: 8575 }
          envFrom:
            - secretRef: { name: afternote }
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: afternote, key: REDIS_PASSWORD } }
            - { name: AFTERNOTE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0" }
            - { name: AFTERNOTE_HTTP_HOST, value: 0.0.0.0 }
            - { name: AFTERNOTE_MLLP_HOST, value: 0.0.0.0 }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 15
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/afternote, readOnly: true }
            - { name: home, mountPath: /var/lib/afternote }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: afternote } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 5Gi } }
---
# For senders. It leaves out a pod that cannot store messages.
apiVersion: v1
kind: Service
metadata:
  name: intake
spec:
  selector: { app: afternote-server }
  ports:
    - { name: mllp, port: 2575, targetPort: mllp }
    - { name: hook, port: 8575, targetPort: http }
---
# For people and Prometheus, who need it most when it is not ready.
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: { app: afternote-server }
  publishNotReadyAddresses: true
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 8575, targetPort: http }
