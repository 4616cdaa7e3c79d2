apiVersion: apps/v1
kind: Deployment
metadata:
  name: physiostream-worker
spec:
  # No `replicas`: scaling.yaml owns the count.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: physiostream-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: physiostream-worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # Service links would add PHYSIOSTREAM_… variables of their own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: physiostream
          args: [worker, --http, "0.0.0.0:9464"]
          envFrom:
            - configMapRef:
                name: physiostream
            - secretRef:
                name: physiostream-kafka
                optional: true
          env:
            # PyTorch would otherwise size its threads by the node's cores, not the pod's.
            - name: OMP_NUM_THREADS
              value: "1"
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            - name: tls
              mountPath: /etc/physiostream/tls
              readOnly: true
      volumes:
        - name: tmp
          emptyDir: {}
        - name: tls
          secret:
            secretName: physiostream-tls
            optional: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: physiostream-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: physiostream-worker
