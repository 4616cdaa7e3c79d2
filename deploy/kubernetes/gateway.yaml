apiVersion: apps/v1
kind: Deployment
metadata:
  name: physiostream-gateway
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: physiostream-gateway
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8700"
      labels:
        app.kubernetes.io/name: physiostream-gateway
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
        - name: gateway
          image: physiostream
          args: [gateway, --host, 0.0.0.0]
          envFrom:
            - configMapRef:
                name: physiostream
            - secretRef:
                name: physiostream-kafka
                optional: true
          ports:
            - name: http
              containerPort: 8700
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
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
  name: physiostream-gateway
spec:
  selector:
    app.kubernetes.io/name: physiostream-gateway
  ports:
    - name: http
      port: 8700
      targetPort: http
