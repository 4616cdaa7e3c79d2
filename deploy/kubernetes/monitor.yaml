apiVersion: apps/v1
kind: Deployment
metadata:
  name: physiostream-monitor
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: physiostream-monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: physiostream-monitor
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
        - name: monitor
          image: physiostream
          args: [monitor, --host, 0.0.0.0]
          envFrom:
            - configMapRef:
                name: physiostream
            - secretRef:
                name: physiostream-kafka
                optional: true
          env:
            - name: PHYSIOSTREAM_MONITOR_TOKEN
              valueFrom:
                secretKeyRef: {name: physiostream-monitor, key: token}
          ports:
            - name: http
              containerPort: 8600
          startupProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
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
apiVersion: v1
kind: Service
metadata:
  name: physiostream-monitor
spec:
  selector:
    app.kubernetes.io/name: physiostream-monitor
  ports:
    - name: http
      port: 8600
      targetPort: http
