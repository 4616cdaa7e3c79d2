# One Kafka node, workers, the monitor and the gateway on one machine. See docs/deploy.md.
name: physiostream

x-physiostream: &physiostream
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    PHYSIOSTREAM_BROKER: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A device that came first would otherwise make a topic with one partition.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  worker:
    <<: *physiostream
    command: [worker, --evidence]
    stop_grace_period: 30s
    deploy:
      replicas: 2
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=4)
      interval: 15s
      start_period: 60s

  monitor:
    <<: *physiostream
    command: [monitor, --host, 0.0.0.0]
    ports: ["127.0.0.1:8600:8600"]
    environment:
      PHYSIOSTREAM_BROKER: kafka:19092
      PHYSIOSTREAM_MONITOR_TOKEN: ${PHYSIOSTREAM_MONITOR_TOKEN:-}

  gateway:
    <<: *physiostream
    command: [gateway, --host, 0.0.0.0]
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:8700/healthz', timeout=4)
      interval: 15s
      start_period: 30s

volumes:
  kafka:
