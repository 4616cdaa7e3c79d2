# Layered over compose.yaml, this moves the workers to an NVIDIA GPU.
services:
  worker:
    build:
      args:
        DEVICE: cuda
    command: [worker, --evidence, --device, cuda]
    deploy:
      replicas: 1
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
