# Kafka and two workers with the built-in text model:
#   export SIN_WEB_TOKEN=$(openssl rand -hex 16)
#   docker compose -f docker/compose.yaml up
# To serve a model folder, set WORKER_MODELS to the folder that holds it.
# With the adapter on a GPU:
#   WORKER_ROLES=tagger,joiner,collector docker compose -f docker/compose.yaml --profile gpu up
# Clients on this machine use localhost:9092. The consoles are on ports 6066 and 6067.
name: sin-streamer

x-settings: &settings
  SIN_BROKER: kafka:29092
  SIN_MODEL: ${WORKER_MODEL:-builtin} # or a folder of WORKER_MODELS, as /models/NAME
  SIN_WEB_TOKEN: ${SIN_WEB_TOKEN:?set it to a secret of 16 characters or more}

x-worker: &worker
  depends_on:
    kafka: { condition: service_healthy }
  volumes: ["${WORKER_MODELS:-../sin}:/models:ro"]
  init: true
  cap_drop: [ALL]
  restart: on-failure
  stop_grace_period: 40s

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["topics:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:29092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m

  worker: &tagging
    <<: *worker
    build: { context: .., dockerfile: docker/Dockerfile, target: cpu }
    environment:
      <<: *settings
      SIN_ROLES: ${WORKER_ROLES:-tagger,joiner,collector,adapter}
    ports: ["127.0.0.1:6066:6066"]

  second-worker:
    <<: *tagging
    ports: ["127.0.0.1:6067:6066"]

  adapter:
    <<: *worker
    profiles: [gpu]
    build: { context: .., dockerfile: docker/Dockerfile, target: cuda }
    environment:
      <<: *settings
      SIN_ROLES: adapter
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  topics:
