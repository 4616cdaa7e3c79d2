# Needs KEDA, and a Prometheus that scrapes the workers.
#
# Workers commit offsets only at checkpoints, so the group's committed lag, which KEDA's Kafka
# scaler reads, grows between them even when the workers keep up. This gauge is the unread backlog.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: physiostream-worker
spec:
  scaleTargetRef:
    name: physiostream-worker
  # The gauge comes from the workers, so one must always run.
  minReplicaCount: 1
  # Workers beyond the input topics' partitions would have nothing to read.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      # Every change is a rebalance, and a lag near zero does not say how many workers are spare.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies:
            - {type: Pods, value: 2, periodSeconds: 60}
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 900}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(physiostream_lag_records)
        threshold: "5000"
        # A missing metric must not read as no lag.
        ignoreNullValues: "false"
    # Holds on to workers that keep up only by being busy.
    - type: cpu
      metricType: Utilization
      metadata:
        value: "70"
