# Set the image and the broker here, and Prometheus's address in scaling.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - monitor.yaml
  - gateway.yaml
  - scaling.yaml
images:
  - name: physiostream
    newName: physiostream
    newTag: 0.1.0
configMapGenerator:
  - name: physiostream
    literals:
      - PHYSIOSTREAM_BROKER=kafka:9092
